# goreleaser release --snapshot --clean builds everything into dist/. See docs/architecture.md.
version: 2
project_name: croft

before:
  hooks:
    - packaging/completions

builds:
  - main: ./cmd/croft
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X {{ .ModulePath }}/internal/server.release=v{{ .Version }}"]
    hooks:
      post:
        - packaging/runners {{ .Os }} {{ .Arch }} {{ .Path }}

archives:
  - wrap_in_directory: true
    files:
      - README.md
      - docs
      - examples
      - {src: build/completions/*, dst: completions}
      - {src: "build/runners/{{ .Os }}_{{ .Arch }}/*", dst: ., strip_parent: true}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The croft project
    section: science
    priority: optional
    description: |-
      GPU job farm
      Runs jobs on a slice of your own card, your cluster, or a machine rented
      under a hard budget, and accounts for them.
    dependencies: [passwd]
    recommends: [ca-certificates]
    suggests: [openssh-client]
    contents:
      - {src: "build/runners/linux_{{ .Arch }}/*", dst: /usr/lib/croft/, file_info: {mode: 0755}}
      - {src: packaging/*.service, dst: /lib/systemd/system/, file_info: {mode: 0644}}
      - {src: packaging/default, dst: /etc/default/croft, type: config|noreplace, file_info: {mode: 0600}}
      - {src: build/completions/croft.bash, dst: /usr/share/bash-completion/completions/croft}
      - {src: build/completions/croft.zsh, dst: /usr/share/zsh/vendor-completions/_croft}
      - {src: build/completions/croft.fish, dst: /usr/share/fish/vendor_completions.d/croft.fish}
      - {src: README.md, dst: /usr/share/doc/croft/README.md}
      - {src: docs, dst: /usr/share/doc/croft/docs, type: tree}
      - {src: examples, dst: /usr/share/doc/croft/examples, type: tree}
    scripts:
      postinstall: packaging/postinst
      preremove: packaging/prerm
      postremove: packaging/postrm

snapshot:
  version_template: "{{ .Version }}-snapshot"

checksum:
  name_template: checksums.txt

release:
  github: {owner: croft, name: croft}

changelog:
  disable: true
