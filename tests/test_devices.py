"""The same code on other array libraries. Tests marked `gpu` skip without one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from skipqn import IPQNRBM, RBMClassifier, RBMImputer, RBMOutlierDetector
from skipqn._arrays.namespace import Place, to_numpy
from skipqn._training.loop import Loop

KINDS = ["binary", "categorical", "gaussian", "numeric"]


def converter(name):
    if name == "strict":
        xp = pytest.importorskip("array_api_strict")
        return lambda X: xp.asarray(X, device=xp.Device("device1"))
    if name == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return lambda X: torch.asarray(X, device=name)


CUDA, CUPY = (pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "cupy"))


@pytest.fixture
def holed(bits):
    X = bits[:300, 16:40].astype(np.float32)
    X[::3, ::5] = np.nan
    return X


@pytest.mark.parametrize("library", ["strict", "cpu", CUDA, CUPY])
@pytest.mark.parametrize("visible", KINDS)
@pytest.mark.parametrize("n_components", [4, 14])
def test_arrays_go_in_and_come_out(library, visible, n_components, holed):
    X = converter(library)(holed)
    with config_context(array_api_dispatch=True):
        model = (
            IPQNRBM(n_components, visible=visible, n_iter=4, random_state=0).fit(X).partial_fit(X)
        )
        methods = "transform", "score_samples", "pseudo_likelihood", "impute"
        results = {name: getattr(model, name)(X) for name in methods}
        draws = model.sample(3), model.gibbs(X), model.impute(X, draw=True)
        for result in (
            model.components_,
            model.inverse_transform(results["transform"]),
            *draws,
            *results.values(),
        ):
            assert Place.of(result) == Place.of(X)
    on_host = pickle.loads(pickle.dumps(model))
    for name, result in results.items():
        assert_allclose(to_numpy(result), getattr(on_host, name)(holed), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("library", ["strict", "cpu", CUDA, CUPY])
def test_other_libraries_learn_and_anneal_as_numpy_does(RBM, library, bits):
    X, options = (
        converter(library)(bits[:600]),
        {"n_components": 12, "n_iter": 30, "random_state": 0},
    )
    with config_context(array_api_dispatch=True):
        model = RBM(**options).fit(X)
        score = model.score(X)
        if RBM is IPQNRBM:
            assert abs(model.log_partition("ais").value - model.log_partition().value) < 0.3
    assert_allclose(score, RBM(**options).fit(bits[:600]).score(bits[:600]), rtol=0.04)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_device_takes_and_gives_numpy_and_opens_without_pytorch(device, holed, tmp_path):
    converter(device)
    model = IPQNRBM(24, n_iter=4, device=device, random_state=0).fit(holed)
    for result in model.components_, model.transform(holed), model.sample(2), model.impute(holed):
        assert type(result) is np.ndarray
    (tmp_path / "saved").write_bytes(pickle.dumps((model, holed, model.transform(holed))))
    script = """if True:
        import pickle, sys, numpy
        class NoTorch:
            def find_spec(name, *rest):
                if name == "torch":
                    raise ImportError(name)
        sys.meta_path.insert(0, NoTorch)
        model, X, features = pickle.load(open(sys.argv[1], "rb"))
        numpy.testing.assert_allclose(model.transform(X), features, atol=1e-4)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], check=True)


def test_fitting_on_a_missing_device_says_so(bits):
    with pytest.raises(ValueError, match="device='cuda:99' needs PyTorch"):
        IPQNRBM(device="cuda:99").fit(bits)


@pytest.mark.parametrize("visible", KINDS)
def test_a_training_step_never_waits_for_the_host(RBM, visible, holed, monkeypatch):
    torch = pytest.importorskip("torch")
    waits = {
        "item",
        "tolist",
        "numpy",
        "cpu",
        "nonzero",
        "asarray",
        "as_tensor",
        "tensor",
        "linalg_inv",
    }
    waits |= {"__bool__", "__float__", "__int__", "__index__"}
    calls = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if not (function.__name__ == "asarray" and isinstance(args[0], torch.Tensor)):
                calls[-1].append(function.__name__)
            return function(*args, **(kwargs or {}))

    step = Loop.step

    def recorded(*arguments):
        calls.append([])
        with Recorder():
            return step(*arguments)

    monkeypatch.setattr(Place, "is_accelerator", property(lambda self: self.xp is not np))
    monkeypatch.setattr(Loop, "step", recorded)
    RBM(14, visible=visible, n_iter=1, batch_size=10, device="cpu").fit(holed)
    assert len(calls) > 25
    assert not waits & {
        name for step in calls[1:] for name in step
    }  # the first sends the shuffled order


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("visible", "hidden"),
    [*((kind, "binary") for kind in KINDS), ("numeric", "relu"), ("binary", "gaussian")],
)
def test_cuda_itself_sees_no_wait_in_a_step(RBM, visible, hidden, holed, monkeypatch):
    X, step, taken = converter("cuda")(holed), Loop.step, []
    torch = pytest.importorskip("torch")

    def strict(*arguments):
        torch.cuda.set_sync_debug_mode("error" if taken else "default")  # the first sends constants
        try:
            taken.append(step(*arguments))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return taken[-1]

    monkeypatch.setattr(Loop, "step", strict)
    with config_context(array_api_dispatch=True):
        RBM(14, visible=visible, hidden=hidden, n_iter=1, batch_size=10).fit(X)
    assert len(taken) > 25


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_whole_fits_and_wrappers_work_on_a_device(device, digits):
    converter(device)
    X, y = digits[0][:600, 16:48] > 8, digits[1][:600] % 2
    on_host, model = IPQNRBM(24, random_state=0), IPQNRBM(24, device=device, random_state=0)
    assert_allclose(model.fit(X).score(X), on_host.fit(X).score(X), rtol=0.05)
    rows = model.sample(500, given={3: 1}, random_state=0)
    assert_allclose(rows.mean(axis=0), X[X[:, 3]].mean(axis=0), atol=0.15)
    model.set_params(n_iter=20)
    assert RBMClassifier(model).fit(X, y).score(X, y) > 0.8
    assert RBMOutlierDetector(model).fit(X).predict(~X).mean() < -0.9
    lost = np.random.default_rng(0).random(X.shape) < 0.1
    filled = RBMImputer(model).fit_transform(np.where(lost, np.nan, X))
    assert np.mean((filled > 0.5)[lost] == X[lost]) > 0.8
