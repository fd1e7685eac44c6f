// The parts of the API's JSON that the dashboard reads. No browser loads this file.

/**
 * @typedef {{uid: number, user: string, role: "viewer" | "user" | "admin"}} Caller
 * @typedef {"queued" | "running" | "succeeded" | "failed" | "cancelled"} State
 * @typedef {Record<State | "total", number>} Counts
 * @typedef {{count?: number, share_milli?: number, models?: string[], memory_bytes?: number}} GPURequest
 * @typedef {{cpus?: number, memory_bytes?: number, time_seconds?: number, gpu?: GPURequest}} Request
 * @typedef {{step_seconds: number, cpus: number[], memory_bytes: number[], gpu_memory_bytes?: number[], gpu_utilization_percent?: number[]}} Series
 * @typedef {{peak_memory_bytes: number, utilization_percent: number | null}} GPUUsage
 * @typedef {{wall_seconds: number, cpu_seconds: number, peak_memory_bytes: number, gpu?: GPUUsage, series?: Series, metrics?: Record<string, number>}} Usage
 * @typedef {{step?: string, tasks: number, message: string, jobs_ahead: number, held_by?: string[], start_by: string | null, spill_to?: string[], spill_at?: string}} Wait
 * @typedef {{state: State, cause: string | null, exit_code: number | null, message?: string}} Outcome
 */

/**
 * @typedef {object} JobFields
 * @property {string} id
 * @property {string} name
 * @property {string} owner
 * @property {boolean} [redacted]
 * @property {boolean} [shell]
 * @property {string} queue
 * @property {string | null} fleet
 * @property {number} cost_usd
 * @property {Counts} tasks
 * @property {string} command
 * @property {Request} request
 * @property {string} submitted_at
 * @property {string | null} started_at
 * @property {string | null} ended_at
 * @property {Usage} usage
 * @property {Wait[]} [waiting]
 * @property {number} [time_left_seconds]
 * @property {boolean} [cancelling]
 * @property {number | null} progress
 * @property {string} [status]
 * @property {string} [image]
 * @property {{name: string, state: State, tasks: Counts, depends_on?: string[]}[]} [steps]
 *
 * @typedef {JobFields & Outcome} Job
 * @typedef {{jobs: Job[], more: boolean, owners: string[]}} Found
 * @typedef {Outcome & {attempt: number, fleet: string, worker: string, gpus: {index: number, model: string, slice?: Slice}[], usage: Usage}} Attempt
 * @typedef {Outcome & {task: number, params: Record<string, unknown>, attempts: Attempt[]}} Task
 * @typedef {{state?: State, started_at: string, ended_at?: string}} Run
 * @typedef {{from: number, to: number, tasks: Counts, runs: Run[]}} Band
 */

/**
 * @typedef {{uuid?: string, profile?: string, memory_bytes?: number, start: number, size?: number}} Slice
 * @typedef {{job: string, name: string, owner: string, share_bytes?: number, slice?: Slice, used_memory_bytes: number | null}} Holder
 * @typedef {{pid: number, user?: string, name?: string, memory_bytes: number | null, job?: string, slice?: string}} Outsider
 */

/**
 * @typedef {object} Card
 * @property {string} uuid
 * @property {number} index
 * @property {string} model
 * @property {number} memory_bytes
 * @property {number} usable_memory_bytes
 * @property {number} reserved_memory_bytes
 * @property {number | null} used_memory_bytes
 * @property {number | null} utilization_percent
 * @property {"free" | "shared" | "held" | "outside" | "failed" | "mig"} state
 * @property {string} [note]
 * @property {number} [slots]
 * @property {Slice[]} [slices]
 * @property {Holder[]} holders
 * @property {Outsider[]} outsiders
 */

/**
 * @typedef {{name: string, cpus: number, held_cpus: number, memory_bytes: number, held_memory_bytes: number, gpus: Card[], unreachable?: string, drained?: boolean}} Worker
 * @typedef {{name: string, backend: string, pretend: boolean, workers: Worker[], slots?: number, allocations: number, pending_allocations: number, drained?: boolean}} Fleet
 * @typedef {{budget: {usd: number, per: string} | null, spent_usd: number, reserved_usd: number, usd_per_hour: number}} Spending
 * @typedef {{name: string, fleets: string[], running_jobs: number, queued_jobs: number, running_tasks: number, queued_tasks: number, spending?: Spending}} Queue
 * @typedef {{job: string, budget_usd: number, spent_usd: number, usd_per_hour: number}} JobBudget
 * @typedef {{name: string, fleet: string, state: string, note?: string, kind: string, usd_per_hour: number, cost_usd: number, deadline: string, unattended?: boolean, jobs: string[] | null, budgets?: JobBudget[]}} Rented
 * @typedef {{user: string, queues: {queue: string, spending?: Spending}[] | null}} Person
 * @typedef {{server: {host: string}, fleets: Fleet[] | null, queues: Queue[] | null, rented: Rented[], warnings: string[], people?: Person[] | null}} Status
 */

/**
 * @typedef {{gpu_hours: number, cpu_hours: number, idle_share: number | null, cost_usd: number, jobs: number}} Figures
 * @typedef {Figures & {person?: string, queue?: string, fleet?: string}} Row
 * @typedef {{at: string, gpu_hours: number, cost_usd: number}} Point
 * @typedef {{total: Figures, people: Row[] | null, queues: Row[] | null, fleets: Row[] | null, step_seconds: number, series: Point[] | null}} Report
 */

/**
 * @typedef {object} Offer
 * @property {string} provider
 * @property {string} instance_type
 * @property {string} region
 * @property {string} [tier]
 * @property {string} gpu
 * @property {number} gpu_count
 * @property {number | null} gpu_memory_gb
 * @property {number | null} cpus
 * @property {number | null} memory_gb
 * @property {number} usd_per_hour
 * @property {string} as_of
 */

/**
 * @typedef {object} Estimate
 * @property {string} provider
 * @property {string} gpu
 * @property {number} gpu_count
 * @property {string} as_of
 * @property {number} cost_per_hr
 * @property {number} duration_hrs
 * @property {number} duration_hrs_low
 * @property {number} duration_hrs_high
 * @property {number} total_cost
 * @property {number} total_cost_low
 * @property {number} total_cost_high
 * @property {number} peak_mem_gib
 * @property {"fits" | "tight" | "no"} fit
 * @property {boolean} fastest
 * @property {string[]} confidence_reasons
 */

export {};
