package devicetest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

const (
	cardFormat = `	<gpu id="%s">
		<product_name>%s</product_name>
		<mig_mode><current_mig>%s</current_mig></mig_mode>
		<mig_devices>%s</mig_devices>
		<uuid>%s</uuid>
		<fb_memory_usage><total>%s</total><reserved>%s</reserved><used>%s</used></fb_memory_usage>
		<compute_mode>Default</compute_mode>
		<utilization><gpu_util>%s</gpu_util></utilization>
		<processes>%s</processes>
	</gpu>
`
	sliceFormat = `
			<mig_device>
				<index>%d</index><gpu_instance_id>%d</gpu_instance_id><compute_instance_id>0</compute_instance_id>
				<device_attributes><shared><multiprocessor_count>%d</multiprocessor_count></shared></device_attributes>
				<fb_memory_usage><total>%s</total></fb_memory_usage>
			</mig_device>`
	processFormat = `
			<process_info><gpu_instance_id>%s</gpu_instance_id><pid>%d</pid><type>%s</type><process_name>%s</process_name><used_memory>%s</used_memory></process_info>`

	unknown = "N/A"
	lost    = "GPU is lost"
)

// query is the answer to -q -x.
func query(cards []gpu.Status) string {
	var b strings.Builder
	fmt.Fprintf(&b, "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n\t<attached_gpus>%d</attached_gpus>\n", len(cards))
	for i, c := range cards {
		total, reserved, used := mebibytes(&c.Memory), mebibytes(new(c.Memory-cmp.Or(c.Usable, c.Memory))), mebibytes(c.Used)
		utilization, mig := unknown, "Disabled"
		if c.Utilization != nil {
			utilization = fmt.Sprintf("%d %%", *c.Utilization)
		}
		if c.MIG {
			mig = "Enabled"
		}
		if c.Fault != "" {
			total, reserved, used, utilization = lost, lost, lost, lost
		}
		address := cmp.Or(c.BusID, fmt.Sprintf("00000000:%02X:00.0", i+1))
		fmt.Fprintf(&b, cardFormat, address, escape(c.Model), mig, migDevices(c.Slices),
			cmp.Or(c.UUID, unknown), total, reserved, used, utilization, processes(c))
	}
	return b.String() + "</nvidia_smi_log>\n"
}

func migDevices(slices []gpu.Slice) string {
	var b strings.Builder
	for i, s := range slices {
		fmt.Fprintf(&b, sliceFormat, i, instanceID(i, s), s.Units, mebibytes(&s.Memory))
	}
	return b.String()
}

// instanceID numbers a slice by its place in the list, unless it has a position on its card.
func instanceID(at int, s gpu.Slice) int {
	if s.Size > 0 {
		return s.Instance
	}
	return at + 1
}

func processes(c gpu.Status) string {
	var b strings.Builder
	for _, p := range c.Processes {
		kind, instance := "C", unknown
		for i, s := range c.Slices {
			if s.UUID == p.Slice {
				instance = fmt.Sprint(instanceID(i, s))
			}
		}
		if p.Display {
			kind = "G"
		}
		fmt.Fprintf(&b, processFormat, instance, p.PID, kind, escape(p.Name), mebibytes(p.Memory))
	}
	return b.String()
}

// listing is the answer to -L.
func listing(cards []gpu.Status) string {
	var b strings.Builder
	for i, c := range cards {
		fmt.Fprintf(&b, "GPU %d: %s (UUID: %s)\n", i, c.Model, c.UUID)
		for j, s := range c.Slices {
			fmt.Fprintf(&b, "  MIG %-11s Device %2d: (UUID: %s)\n", s.Profile, j, s.UUID)
		}
	}
	return b.String()
}

func mebibytes(size *unit.Bytes) string {
	if size == nil {
		return unknown
	}
	return fmt.Sprintf("%d MiB", int64(*size/unit.MiB))
}

func escape(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}
