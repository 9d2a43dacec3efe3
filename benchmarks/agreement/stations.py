"""Programs of pools and plain stages: holds, caches, spills, leases, ticks, flows and legs."""

from dice import Dice

STAGES = ("desk", "cpu", "wait")


def program(dice: Dice) -> str:
    return Stations(dice).text()


class Stations:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.policy = dice.pick("share.maxmin", "share.bottleneck")
        self.leases = dice.chance(0.35)
        self.preempts = dice.chance(0.4)
        self.spills = dice.chance(0.25)
        self.block = dice.pick("block 4;", "block 4;", "block 3;", "")
        self.observations = 0

    def text(self) -> str:
        dice = self.dice
        server = "\n  ".join(self.step() for _ in range(dice.randint(1, 3)))
        capacity = dice.pick("1", "2", "min(present, 2)", "present / (1 + 0.1 * present)", "1 + queue(desk)")
        return f"""pool mem {{ cap {dice.choice([48, 64, 100, 160])}; {self.block} {self.memory_options()} }}
pool host {{ cap {dice.choice([30, 200])}; {self.block} {dice.eviction()} }}
pool seats[2] {{ cap {dice.randint(1, 4)}; queue {dice.queue_order()} {self.ticks()}; }}
stage desk : fifo({dice.randint(1, 3)});
stage cpu : ps({capacity});
stage wait : delay;
stage up[2] : ps({dice.randint(1, 4)});
stage down : ps({dice.randint(1, 4)});
{dice.maybe(0.4, "gauge level = used(mem) + sum k in 2 (queued(seats[k]));")}
{dice.maybe(0.2, "claim calm given (tenant < 3) : at end (now > 0 && total(stay) >= largest(stay));")}
{dice.workload(dice.choice([0.5, 1, 2]), 16)}
server {{
  set began = now;
  {dice.maybe(0.2, "if (queued(mem) > 4) { end; }")}
  choose j in 2 by ({dice.pick("holders(seats[j]) + queued(seats[j])", "~uniform(0, 1)", "queue(up[j]), -j")});
  {self.memory_hold()}
  {server}
  observe stay = now - began;
}}"""

    def ticks(self) -> str:
        return self.dice.maybe(0.2, f"every ({self.dice.pick('0.5', '1', '0.3')})", "ticks")

    def memory_options(self) -> str:
        dice = self.dice
        options = [dice.eviction(), f"queue {dice.queue_order()} {self.ticks()};"]
        ticking_leases = False
        if self.preempts:
            options.append(dice.preemption())
        elif self.leases and dice.chance(0.6):
            suspend = dice.maybe(0.5, f"suspend by ({dice.pick('n', '-admission')})")
            every = dice.maybe(0.5, f"every ({dice.pick('0.5', '2')}) {suspend}", "ticks")
            options.append(f"preempt leases by ({dice.pick('n', '-position', 'admission')}) {every};")
            ticking_leases = bool(every)
        if not ticking_leases:
            options.append(dice.maybe(0.2, "reserve held;"))
        if self.spills:
            when = dice.pick("1", "age < 5", "~bernoulli(0.7)", "tenant != 1")
            options.append(
                dice.using("spills", f"spill host via {dice.pick(*STAGES)} (size / 16) when ({when});")
            )
        return " ".join(options)

    def run(self) -> str:
        dice = self.dice
        if dice.chance(0.2):
            stages, types = dice.choice([("up[j], down", "up, down"), ("down, up[0]", "up, down")])
            return dice.using(
                "flows", f"run {stages} (cost({types}, {dice.time(1)}), share = {self.policy});"
            )
        stage = dice.pick(*STAGES, "up[j]")
        return f"run {stage} (cost({stage.partition('[')[0]}, {dice.time(0.6)}));"

    def observation(self, *more: str) -> str:
        stage = self.dice.pick(*STAGES)
        value = self.dice.pick(
            *("used(mem)", "free(mem)", "holders(mem)", "cachedin(mem)", "allocated(mem)", "cachedin(host)"),
            *(f"queue({stage})", f"busy({stage})", f"est_wait({stage})", f"price({stage}, 1, 2)"),
            f"est_lambda({stage}) + est_rho({stage})",
            f"floor(work({stage}) + 0.001)",
            *more,
        )
        self.observations += 1
        return f"observe seen{self.observations} = {value};"

    def step(self) -> str:
        dice = self.dice
        match dice.randrange(8):
            case 0:
                return f"hold seats[j] (cost(seats, 1)) {{ {self.run()} }}"
            case 1:
                test = dice.pick("~bernoulli(0.5)", "tenant == 1", "queue(desk) > 1 || n > 12")
                return f"if ({test}) {{ {self.step()} }} else {{ {self.run()} }}"
            case 2:
                return f"set pass = 0; while (pass < 2) {{ set pass = pass + 1; {self.run()} }}"
            case 3:
                leg = dice.pick(
                    self.run(), f"hold seats[j] (cost(seats, 1)) {{ {self.run()} }}", self.memory_hold()
                )
                return dice.using("legs", f"fork {{ {leg} {self.observation()} }} {self.run()} join;")
            case 4 if self.spills:
                body = f"{self.run()} {self.observation('cached')}"
                return f"hold host (cost(host, cachedin(host))) {{ {body} }} cache (cost(host, {dice.pick('0', 'n')}));"
            case 5:
                return dice.pick("drop mem;", self.memory_hold())
            case _:
                return f"{self.run()} {self.observation()}"

    def memory_hold(self) -> str:
        dice = self.dice
        units = dice.pick("n", "past + n", "n + 4", "min(past + n, free(mem) + 8)", "max(n, computed)")
        demands = [f"mem (cost(mem, {units})) {dice.maybe(0.25, 'reserve (cost(mem, n + o))')}"]
        if dice.chance(0.3):
            demands.insert(dice.randrange(2), "seats[j] (cost(seats, 1))")
        pools = "mem, seats" if len(demands) == 2 else "mem"
        reading = cache = ""
        if dice.chance(0.7):
            cache = dice.using("caches", f"cache (cost({pools}, {dice.pick('past + n + o', 'n', 'inf')}))")
            shared = dice.prefix() if self.block and not self.spills and dice.chance(0.4) else ""
            reading = f"{shared} {dice.maybe(0.3, f'reuse (cost({pools}, past + n - 1))')}"
        lease, after = self.lease() if self.leases else ("", "")
        return f"hold {', '.join(demands)} {reading} {{ {self.hold_body(bool(cache))} }} {cache} {lease}; {after}"

    def hold_body(self, caches: bool) -> str:
        dice = self.dice
        body = [self.observation("cached", "cached") if caches else self.observation(), self.run()]
        body.append(dice.maybe(0.3, "load mem (cost(mem, 1));" if not caches else "grow mem (cost(mem, 2));"))
        for _ in range(dice.randint(0, 2)):
            body.append(
                f"{dice.pick('grow', 'grow', 'shrink')} mem (cost(mem, {dice.pick('o', '3')})); {self.run()}"
            )
        body.append(dice.maybe(0.1, f"release mem; {self.run()}"))
        return " ".join(body)

    def lease(self) -> tuple[str, str]:
        """The clause, and what the session does with the lease afterwards."""
        dice = self.dice
        lease = dice.using("leases", f"lease mem ({dice.pick('inf', dice.time(2))})")
        change = dice.pick("", "grow mem (cost(mem, 6));", "shrink mem (cost(mem, 0.5));")
        guarded = f"if (allocated(mem) > 4 && allocated(mem) < 36) {{ {change} }}"
        return lease, f"{self.run()} {guarded} {self.run()} {dice.maybe(0.7, 'release mem;')}"
