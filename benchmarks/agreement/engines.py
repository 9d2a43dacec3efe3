"""Programs with engines: alone, as a routed family, or split into prefill and decode."""

from dice import Dice

STORE = "queue store : l2 { pool kv { cap 300; block 8; } serve ps(1); }"
STORE_LOAD = (
    "load (request.preempted ? 0 : max(0, min(cachedin(store.kv), request.known - 1) - request.hit));"
)
STORE_SAVE = "save (floor(request.input + request.output, 8));"


def forward(dice: Dice) -> str:
    if dice.whole_times:
        return dice.pick("0.125", "0.0625 + batch.tokens / 128", "batch.prefilled > 0 ? 0.25 : 0.0625")
    return dice.pick(
        "0.05 + math(batch.tokens)",
        "0.04 + max(math(batch.prefilled), 0.01 * batch.decoding) + 3e-4 * batch.kv_decode",
        "0.05 + 1e-4 * batch.attention + 2e-4 * batch.kv_prefill",
        "~uniform(0.03, 0.1)",
    )


def schedule(dice: Dice, taking: str, alone: bool) -> tuple[str, str]:
    """The scheduler's statements, and what they need declared in the engine."""
    chunk = dice.maybe(0.3, f"each at most ({dice.pick('8', '5', 'running.count > 1 ? 6 : inf')})")
    test = dice.pick(
        "while (running.preempted == 0)", "while (running.preempted == 0 && waiting.admitted < 2)"
    )
    order = dice.pick("", "", "", "decode first", "by (remaining)", "by (tenant, -admission)")
    advance, admit = f"advance running {order} {chunk};", f"admit waiting {test} {chunk} {taking};"
    decodes, prefills = (f"advance running only ({which}) {chunk};" for which in ("decoding", "!decoding"))
    match dice.randrange(10):
        case 0:
            return (
                f"exclusive prefill {chunk}; admit waiting while (running.preempted == 0) {chunk} {taking};",
                "",
            )
        case 1:
            return f"{prefills} {admit} if (batch.tokens == 0) {{ {decodes} }}", ""
        case 2:
            return f"{decodes} {prefills} {admit}", ""
        case 3 if alone:
            every_third = f"if (since >= 2 || running.count == 0) {{ {admit} set since = 0; }}"
            return f"{advance} {every_third} else {{ set since = since + 1; }}", "state since = 0;"
        case 4:
            return f"{admit} {advance}", ""
        case _:
            return f"{advance} {admit}", "" if chunk else dice.maybe(
                0.15, f"granule {dice.pick('4', 'inf')};"
            )


def taking(dice: Dice, name: str, loads: bool, shares: bool) -> str:
    units = dice.pick(
        "request.known",
        f"min(request.known, request.hit + budget_left({name}))",
        f"min(request.known, request.hit + budget_left({name}))",
    )
    reserve = dice.maybe(0.4, f"reserve ({dice.pick('request.known', 'request.known + 8')})")
    seat = dice.pick("1", "request.loaded > 0 ? 0 : 1") if loads else "1"
    demands = [f"kv ({'request.known' if loads else units}) {reserve}", f"reqs ({seat})"]
    dice.shuffle(demands)
    cache = ""
    if dice.chance(0.7):
        kept = dice.pick(
            "request.input + request.output", "request.finished ? request.known : 0", "request.input"
        )
        prefix = dice.prefix() if shares and dice.chance(0.45) else ""
        cache = dice.using("caches", f"reuse (floor(request.known - 1, 4)) {prefix} cache ({kept})")
    return f"taking {', '.join(demands)} {cache}"


def engine(dice: Dice, name: str, *, alone: bool = False, requests: bool = True, connector: str = "") -> str:
    """A device, its engine and their pools; unless `alone`, as the parts of queue `name`."""
    spill = dice.maybe(0.15, "spill host via disk (size / 64) when (1);", "spills") if requests else ""
    statements, declared = schedule(
        dice, taking(dice, name, bool(connector), not spill) if requests else "", alone
    )
    budget = dice.pick("8", "16", "32", "128", "running.decoding > 1 ? 12 : 24")
    preempt = dice.preemption("decoding, -admission") if dice.chance(0.85) else ""
    memory_options = f"block 4; {dice.eviction()} {preempt} {spill} {dice.maybe(0.1, 'reserve held;')}"
    owner = f"{name}.gpu" if requests and dice.chance(0.8) else "gpu"
    dice.features.add("engines")
    return f"""device gpu {{ math (t) = 0.004 * t; kv cap {dice.choice([96, 128, 200, 1000])}; }}
  engine {name if alone else ""} on gpu {{
    reqs cap {dice.choice([2, 4, 16])};
    tokens cap {budget}; {declared} {connector}
    scheduler {{ {statements} }}
    worker {{ forward ({forward(dice)}); }}
  }}
  pool reqs on {name} {{ queue {dice.queue_order()}; }}
  pool kv on {owner} {{ {memory_options} }}"""


def second_level(dice: Dice) -> str:
    clauses = dice.pick(STORE_LOAD + STORE_SAVE, STORE_LOAD + STORE_SAVE, STORE_SAVE)
    return dice.maybe(0.3, f"connector store {{ per_token (1 / 128); {clauses} }}", "connectors")


def common(dice: Dice) -> str:
    workload = dice.workload(dice.choice([0.25, 0.5, 1]), 24, "hidden o;")
    return f"{STORE}\npool host {{ cap 100; block 4; }}\nstage disk : fifo;\n{workload}"


def single(dice: Dice) -> str:
    claim = dice.pick(
        "tokens <= demand", "decoders < residents", "served < 40 * arrived", "attention > kv_decode"
    )
    return f"""{common(dice)}
  {engine(dice, "llm", alone=True, connector=second_level(dice))}
{dice.maybe(0.3, "gauge load = used(kv) + queue(llm) + busy(llm);")}
{dice.maybe(0.3, f"claim steady : {dice.pick('every', 'some')} iteration of llm ({claim});")}
server {{
  observe ahead = work(llm) + budget_left(llm) + cachedin(kv);
  llm (past + n, o);
  observe prefill_time = llm.first - llm.admitted;
}}"""


def by_hand(dice: Dice, name: str) -> str:
    cache = dice.maybe(0.5, "cache (cost(reqs, kv, x + o))", "caches")
    first = dice.pick("have", f"min(have, budget_left({name}))")
    return f"""hold reqs (cost(reqs, 1)), kv (cost(kv, {first})) at admission (have = max(x, computed)) {{
      run {name} prefill (cost({name}, max(1, have - {"cached" if cache else "0"}))) growing kv;
      mark prefilled_at;
      run {name} decode (cost({name}, max(0, x + o - have - 1))) growing kv;
    }} {cache};"""


def family(dice: Dice) -> str:
    size, requests = dice.randint(1, 3), dice.chance(0.7)
    load = dice.pick("holders(rep[j].reqs) + queued(rep[j].reqs)", "-cachedin(rep[j].kv), used(rep[j].kv)")
    route = f"choose j in {size} by ({load}); rep[j].decode (past + n);"
    gateway = dice.maybe(0.3, f"queue front : gateway {{ route {{ {route} }} }}")
    return f"""{common(dice)}
queue rep[{size}] : decode {{
  {engine(dice, "rep", requests=requests, connector=second_level(dice) if requests else "")}
  decode (x) {{ {"rep (x, o);" if requests else by_hand(dice, "rep")} }}
}}
{gateway}
server {{ {"front.route();" if gateway else route} }}"""


def split(dice: Dice) -> str:
    push, connected = dice.chance(0.35), dice.chance(0.65)
    policy = dice.pick("share.maxmin", "share.bottleneck")
    connector = "connector pre { load (request.preempted ? 0 : request.input - request.hit); }"
    over = dice.pick("(x)", "on wire (x)")
    copy = f"{'join;' if push else ''} transfer {over} from pre to kv (x);"
    by_transfer = f"""hold kv (cost(kv, x)) {{
      {copy}
      hold reqs (cost(reqs, 1)) {{ run dec decode (cost(dec, o)) growing kv; }}
    }}"""
    prefill = "pre[i].prefill (past + n);"
    remote = f"{dice.using('legs', f'fork {{ {prefill} }}') if push else prefill} dec[j].decode (past + n) from pre[i];"
    local = connected and dice.chance(0.4)
    dice.features |= {"flows", "leases", "connectors"} if connected else {"leases"}
    return f"""{common(dice)}
queue wire : link {{ serve ps(64) {dice.maybe(0.5, "latency 0.125")}; }}
queue pre[2] : prefill {{
  {engine(dice, "pre", requests=False)}
  nic ps({dice.choice([64, 256])});
  prefill (x) {{
    hold reqs (cost(reqs, 1)), kv (cost(kv, x)) {{
      run pre prefill (cost(pre, x)) growing kv;
    }} lease kv ({dice.pick("inf", "inf", "1")});
  }}
}}
queue dec[2] : decode {{
  {engine(dice, "dec", requests=connected, connector=connector if connected else "")}
  nic ps({dice.choice([48, 128])});
  decode (x) from pre {{ {"dec (x, o);" if connected else by_transfer} }}
  {"decode (x) { dec (x, o); }" if local else ""}
}}
kvt.nixl_{"push" if push else "pull"} (pre, dec, {dice.maybe(0.5, "latency = 0.0625,")} share = {policy});
server {{
  choose i in 2 by (queued(pre[i].reqs), used(pre[i].kv));
  choose j in 2 by (holders(dec[j].kv) + queued(dec[j].kv));
  {f"if (n < 8) {{ dec[j].decode (past + n); }} else {{ {remote} }}" if local else remote}
  {"join;" if push else ""}
}}"""
