// Hosts, the queue, models and quotas.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, batchLink, card, duration, moment, number, percent, strip, table } from "./parts.js";

const gib = (megabytes) => `${Math.round(megabytes / 1024)} GiB`;

const HOST = {
  Host: (it) => it.name,
  State: (it) => badge(it.state),
  GPUs: (it) => it.gpus.map((gpu, index) => h("div", `${gpu.name}, ${gpuUse(gpu, it.gpu_use[index])}`)),
  Downloaded: (it) => it.models.map((model) => h("div", model)),
  "#Running": (it) => it.running,
  "#CPUs": (it) => it.cpus,
  "#Memory": (it) => gib(it.memory_mb),
};
const LANE = {
  Work: (it) => (it.role ? `call to ${it.role}` : it.kind),
  For: (it) => batchLink(it.batch_id) || `${it.client}, ${it.priority}`,
  Why: (it) => it.waiting > 0 && h("div.prose", it.reason, it.until && `; until ${moment(it.until)}`),
  "#Running": (it) => number(it.running),
  "#Waiting": (it) => number(it.waiting),
  "#Longest wait": (it) => it.waiting > 0 && duration(it.waited_s),
};
const ROLE = {
  Role: (it) => it.role,
  Model: (it) => h("div.prose", it.model),
  State: (it) => badge(it.state ?? "not in the registry"),
  "#Calls": (it) => number(it.calls),
  "#Tries that pass": (it) => it.tries && `${percent(it.passed, it.tries)} of ${number(it.tries)}`,
  "#Tokens a second": (it) => number(it.tokens_per_s),
  "#Loads": (it) => it.loads && `${number(it.loads)}, ${duration(it.load_s)} each`,
};
const QUOTA = {
  Of: (it) => (it.role ? `role ${it.role}` : `client ${it.client}`),
  Per: (it) => it.per,
  Requests: (it) => use(it.requests, it.max_requests),
  Tokens: (it) => use(it.tokens, it.max_tokens),
  "#Resets": (it) => moment(it.resets_at),
};

export async function systemView() {
  const { hosts, queue, roles, quotas, registry_problem } = await get("system");
  return [
    card("Hosts", table(hosts, HOST, "No worker has joined.")),
    card("Queue", table(queue, LANE, "Nothing waits or runs.")),
    card(["Models", h("small", registry_problem)], table(roles, ROLE, "No models yet. See `rung models add`.")),
    card("Quotas", table(quotas, QUOTA, "None is set.")),
  ];
}

function gpuUse(gpu, now) {
  const memory = now?.used_mb == null ? gib(gpu.memory_mb) : `${gib(now.used_mb)} of ${gib(gpu.memory_mb)}`;
  return now?.celsius ? `${memory}, ${now.celsius} °C` : memory;
}

function use(used, most) {
  if (!most) return number(used);
  const pieces = used ? [[used < most ? "call" : "failed", 0, Math.min(used / most, 1)]] : [];
  return h("div.use", strip(pieces), `${number(used)} of ${number(most)}`);
}
