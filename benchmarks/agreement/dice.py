"""The random choices that every kind of generated program makes."""

import random


class Dice(random.Random):
    """Seeded choices. Half the programs use whole times, so that events tie and their order shows."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.whole_times = self.chance(0.5)
        self.features: set[str] = set()

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *options: str) -> str:
        return self.choice(options)

    def maybe(self, probability: float, text: str, feature: str = "") -> str:
        """The text or nothing; if the text, the program is counted as having the feature."""
        return self.using(feature, text) if self.chance(probability) else ""

    def using(self, feature: str, text: str) -> str:
        if feature:
            self.features.add(feature)
        return text

    def time(self, mean: float) -> str:
        if self.whole_times:
            step = 2 ** round(mean).bit_length() / 4
            return self.pick(f"{step}", f"{2 * step}", f"{step} * floor(~uniform(1, 4))")
        return self.pick(
            f"~exp({mean})",
            f"~uniform({mean / 2}, {1.5 * mean})",
            f"~erlang(3, {mean})",
            f"~h2({mean}, 3)",
            f"~det({mean})",
        )

    def workload(self, gap: float, tokens: int, hidden: str = "") -> str:
        """Sessions with a `tenant`, a `past`, and for each turn sizes `n` and `o` up to `tokens`."""
        arrive = self.pick(
            f"renewal({self.time(gap)})",
            f"renewal({gap})" if self.whole_times else f"poisson({1 / gap})",
            f"batch({self.randint(2, 12)})",
            f"closed({self.randint(2, 6)})",
        )
        size = "~uniform(1, {})" if self.chance(0.1) else "ceil(~uniform(0, {}))"
        more = self.pick(f"turn_no < {self.randint(2, 4)}", "turn_no < 5 && ~bernoulli(0.7)")
        later = f"while ({more}) {{ set past = past + n + reply; tool {self.time(2 * gap)}; turn; }}"
        return f"""workload {{
  arrive {arrive};
  {hidden}
  init {{ set tenant = floor(~uniform(0, 3)); set past = {self.pick("0", "8", "10")}; set reply = 4; }}
  turn {{ set n = {size.format(tokens)}; set o = 1 + {size.format(tokens // 2)}; }}
  session {{ tool {self.time(0.25)}; turn; {self.maybe(0.6, later)} }}
}}"""

    def eviction(self) -> str:
        keys = self.pick("-size", "-age", "waiting, last", "tenant, last", "~uniform(0, 1)", "age / size")
        return self.maybe(0.4, f"evict by ({keys});")

    def queue_order(self) -> str:
        return self.pick("fifo", "fifo", "by (n)", "by (tenant, -serial)", "by (n - 3 * waited)")

    def preemption(self, *more_keys: str) -> str:
        keys = self.pick("position", "-position", "tenant", "admission", *more_keys)
        by_keys = f"preempt by ({keys}){self.pick('', ' requeue head', ' requeue tail')};"
        return self.using("preemption", self.pick("preempt lifo;", by_keys))

    def prefix(self) -> str:
        chain = self.pick(
            "tenant: 8, serial: inf", "0: 6, tenant: 10, serial: inf", "tenant: inf", "1: 4, tenant: past"
        )
        return self.using("shared prefixes", f"prefix ({chain})")
