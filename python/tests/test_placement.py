import dataclasses
import importlib
import math
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from berth import (
    FLEET,
    MODELS,
    Backend,
    ModelSpec,
    PlacementClient,
    PlacementPolicy,
    SiliconProfile,
    SimBackend,
    WorkloadSpec,
    estimate,
    min_cost,
    profile,
    queueing,
)

ROOT = Path(__file__).parents[2]
LLAMA = MODELS["llama3-8b"]
H100 = FLEET["h100-sxm"]
SIG = profile(WorkloadSpec(LLAMA))


def on(hw, model=LLAMA, **workload):
    return estimate(profile(WorkloadSpec(model, **workload)), hw, price_hr=2.0)


class Cloud:
    """A backend that subclasses nothing, with keys that are not its profiles' names."""

    def __init__(self):
        self.prices = {"east": 2.0, "west": 3.0}
        self.calls = []

    def fleet(self):
        return dict.fromkeys(self.prices, H100)

    def price_hr(self, silicon):
        return self.prices[silicon]

    def bind(self, silicon, n_devices):
        self.calls.append(("bind", silicon, n_devices))
        return f"{silicon}-1"

    def release(self, allocation_id):
        self.calls.append(("release", allocation_id))


def test_a_users_backend_binds_the_new_chips_before_it_releases_the_old():
    cloud = Cloud()
    client = PlacementClient(cloud)
    handle = client.place(SIG, PlacementPolicy(min_cost, min_improvement=0.2))
    cloud.prices["west"] = 1.8
    assert client.migrate(handle).allocation_id == "east-1"
    cloud.prices["east"] = math.inf
    assert client.migrate(handle).silicon == "west"
    assert cloud.calls == [("bind", "east", 1), ("bind", "west", 1), ("release", "east-1")]
    assert isinstance(cloud, Backend)


def test_a_policys_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        PlacementClient(Cloud()).place(SIG, PlacementPolicy(lambda e: 1 / 0))


def test_no_placement_is_a_runtime_error_that_says_why():
    with pytest.raises(RuntimeError, match="the constraints rule out"):
        PlacementClient(Cloud()).place(SIG, PlacementPolicy(min_cost, (lambda e: False,)))


def test_a_resolver_replaces_the_fleets_profiles():
    client = PlacementClient(Cloud(), lambda silicon, sig: FLEET["l4"] if silicon == "east" else H100)
    assert [e.silicon for e in client.estimate(SIG)] == ["west", "east"]


def test_the_simulated_market_keeps_count_of_its_chips():
    backend = SimBackend(capacity_per_class=2)
    backend.shock("l4", 2)
    assert backend.price_hr("l4") == 2 * FLEET["l4"].base_price_hr
    allocation = backend.bind("l4", 2)
    with pytest.raises(RuntimeError, match="insufficient capacity"):
        backend.bind("l4", 1)
    backend.release(allocation)
    with pytest.raises(KeyError):
        backend.release(allocation)


def test_a_chip_without_a_price_is_infeasible_until_it_is_given_one():
    gaudi = FLEET["gaudi3"]
    assert estimate(SIG, gaudi, gaudi.base_price_hr).reason == "has no price"
    assert estimate(SIG, gaudi, 2.0).feasible


def test_a_model_from_its_card_is_close_to_the_catalogs():
    own = on(H100, ModelSpec("mine", 8.0, 8.0, n_layers=32, n_kv_heads=8, head_dim=128, n_heads=32))
    assert own.tpot_ms == pytest.approx(on(H100).tpot_ms, rel=0.1)
    assert own.ttft_ms == pytest.approx(on(H100).ttft_ms, rel=0.2)


def test_a_replaced_field_takes_effect():
    assert replace(LLAMA, n_layers=16).kv_bytes_per_token == 65536
    assert LLAMA.quantized(1, 1).kv_bytes_per_token == 65536
    assert on(H100, LLAMA.quantized(1)).tpot_ms < on(H100).tpot_ms
    assert on(replace(H100, bw_eff=0.4)).tpot_ms > 1.4 * on(H100).tpot_ms
    assert on(replace(H100, mfu=0.2)).ttft_ms > 1.5 * on(H100).ttft_ms
    assert on(replace(H100, prefill_overhead_ms=50)).ttft_ms == pytest.approx(on(H100).ttft_ms + 50)
    assert on(replace(H100, mem_gb=20)).n_devices == 2


def test_a_users_own_chip_is_a_prior_at_its_stated_efficiency():
    chip = SiliconProfile("mine", "asic", peak_tflops=1000, hbm_bw_tbs=1.0, mem_gb=64, base_price_hr=1.0)
    own = on(chip, target_batch=1)
    assert own.provenance == "prior" and H100.measured
    assert own.tpot_ms == pytest.approx(15.0 / 0.75, rel=0.25)  # 15 GB a step
    with pytest.warns(UserWarning, match="no effect"):
        replace(chip, tp_eff=0.5)


def test_specs_load_from_files():
    assert SiliconProfile.load(ROOT / "examples/a100-pcie.toml").hbm_bw_tbs == 1.935
    assert ModelSpec.load(ROOT / "tests/fixtures/formats/model-v1.toml").n_layers == 16


@pytest.mark.parametrize("value", [LLAMA, H100, SIG, on(H100)], ids=lambda value: type(value).__name__)
def test_values_are_frozen_hashable_and_can_be_pickled(value):
    assert {pickle.loads(pickle.dumps(value)), replace(value)} == {value}
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, dataclasses.fields(value)[0].name, None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: WorkloadSpec(LLAMA, target_batch=-4), "target_batch"),
        (lambda: WorkloadSpec(LLAMA, avg_prompt_tokens=0), "prompt"),
        (lambda: WorkloadSpec(LLAMA, arrival_rps=math.nan), "arrival rate"),
        (lambda: replace(LLAMA, active_params_b=9), "active_params_b"),
        (lambda: replace(H100, mfu=1.5), "mfu"),
        (lambda: estimate(SIG, H100, math.nan), "price_hr"),
        (lambda: estimate(SIG, H100, math.inf), "price_hr"),
        (lambda: PlacementPolicy(min_cost, min_improvement=-1), "min_improvement"),
        (lambda: queueing.erlang_c(-1, 1.0), "`c`"),
        (lambda: ModelSpec.load("lama3-8b"), "did you mean"),
    ],
)
def test_senseless_values_are_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_queueing_gives_the_textbook_figures():
    assert queueing.erlang_c(2, 1.0) == pytest.approx(1 / 3)
    assert queueing.p99_wait_s(1, 2.0, 1.0) == pytest.approx(math.log(50))
    assert queueing.concurrent_prefill_ttft_ms(100, 50, 8) == 850
    assert queueing.size_replicas(10, 2.0, 8, 100, None).replicas == 3
    assert not queueing.size_replicas(10, 2.0, 8, 100, 50).feasible


def test_estimate_is_both_the_function_and_its_module():
    assert importlib.import_module("berth.estimate").estimate is importlib.import_module("berth").estimate


@pytest.mark.parametrize(
    ("tutorial", "expected"),
    [
        ("101_hello_berth.py", ["premium    0%", "MEASURED", "prior"]),
        ("201_policies_and_slos.py", ["stays", "moves"]),
    ],
)
def test_the_tutorials_run(tutorial, expected, capsys):
    runpy.run_path(str(ROOT / "tutorials" / tutorial))
    printed = capsys.readouterr().out
    assert [words for words in expected if words not in printed] == []
