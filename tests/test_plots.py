"""Plots show the model's own numbers, under the user's own names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal

from skipqn import IPQNRBM, diagnostics, plotting


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 65, 400),
            "band": rng.choice(["$5_$^", "mid", "a very long label " * 9], 400),
            "sex": rng.choice(["f", "m"], 400),
            "joined": np.datetime64("2020-01-01", "s") + 86_400 * rng.integers(300, size=400),
        }
    )


def fit(X):
    return IPQNRBM(4, n_iter=2, random_state=0).fit(X)


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def panels(figure):
    return {ax.get_title(): ax for ax in figure.axes}


def test_plots_show_the_models_own_numbers(bits):
    model = IPQNRBM(4, n_iter=5, early_stopping=True, random_state=0).fit(bits)
    strongest = model.components_[np.argmax(np.linalg.norm(model.components_, axis=1))]
    sheet = plotting.plot_filters(model).images[0].get_array()
    assert sheet.shape == (17, 17)
    assert_allclose(sheet[:8, :8].ravel(), strongest / np.abs(strongest).max())
    assert plotting.plot_samples(model, n_samples=6, image_shape=(4, 16)).images[
        0
    ].get_array().shape == (9, 50)
    assert plotting.plot_images(bits[:3, :10]).images[0].get_array().shape == (3, 10)
    assert_array_equal(
        plotting.plot_history(model).lines[1].get_ydata(), model.history_["validation_score"]
    )
    with pytest.raises(ValueError, match="image_shape"):
        plotting.plot_filters(model, image_shape=(3, 3))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_samples_of_a_table_are_written_out(library, table):
    X = library(table.to_dict("list"))
    ax, drawn = plotting.plot_samples(fit(X), n_samples=6), fit(X).sample(6)
    age, band, sex, joined = np.reshape([text.get_text() for text in ax.texts], (4, 6)).tolist()
    assert ticks(ax) == list(table)
    assert age == list(map(str, drawn["age"])) and sex == list(drawn["sex"])
    assert joined == [f"{day:%Y-%m-%d}" for day in drawn["joined"]]
    assert set(band) <= {"$5_$^", "mid", "a very long label a…"}
    ax.figure.canvas.draw()


@pytest.mark.filterwarnings("error")
def test_filters_of_a_table_are_its_unit_weights(table):
    model = fit(table)
    ax, effects = plotting.plot_filters(model, n_filters=3), diagnostics.unit_weights(model)
    units = [int(label.get_text()) for label in ax.get_yticklabels()]
    assert units == (effects**2).sum(axis=1).nlargest(3).index.tolist()
    assert_allclose(ax.images[0].get_array(), effects.loc[units])
    assert {"age: high", "band = mid", "sex = m"} < set(ticks(ax))
    ax.figure.canvas.draw()


@pytest.mark.parametrize(("n_columns", "form"), [(4, np.array), (9, np.array), (64, pd.DataFrame)])
def test_a_square_number_of_numeric_columns_is_not_an_image(n_columns, form):
    model = fit(form(np.random.default_rng(0).normal(size=(50, n_columns))))
    assert plotting.plot_samples(model, n_samples=5).images[0].get_array().shape == (5, n_columns)
    assert plotting.plot_filters(model).get_ylabel() == "hidden unit"


def test_a_frame_of_pixels_is_an_image(digits):
    model = fit(pd.DataFrame(digits[0][:100]).add_prefix("pixel "))
    assert plotting.plot_samples(model, n_samples=4).images[0].get_array().shape == (17, 17)


def test_a_comparison_shows_each_sets_shares(table):
    other = table[:200].assign(sex=["f"] * 150 + ["x"] * 50)
    figure = plotting.plot_comparison(table, other)
    axes = panels(figure)
    assert list(axes) == ["", *table]
    assert ticks(axes["sex"]) == ["(other)", "f", "m"]
    share = np.mean(table["sex"] == "f")
    heights = [bar.get_height() for bar in axes["sex"].patches]
    assert_allclose(heights, [0, share, 1 - share, 0.25, 0.75, 0])
    assert all(tick.startswith("2020-") for tick in ticks(axes["joined"]))
    assert [len(points.get_offsets()) for points in axes[""].collections] == [200, 200]
    assert list(panels(plotting.plot_comparison(table, other, n_marginals=1))) == ["", "sex"]
    figure.canvas.draw()


@pytest.mark.parametrize("step", [1, 0.1])
def test_evenly_spread_values_on_a_grid_give_a_flat_histogram(step):
    X = np.tile(np.arange(18, 65) * step, 9)[:, None]
    real, synthetic = (s.get_data().values for s in plotting.plot_comparison(X, X).axes[1].patches)
    assert_allclose(real[real > 0][:-1], real[0])
    assert_allclose([real.sum(), synthetic.sum()], 1)


def test_constant_and_blank_columns_can_be_drawn():
    X = pd.DataFrame({"a": [2.5] * 9, "b": "same", "c": np.nan})
    assert list(panels(plotting.plot_comparison(X, X))) == ["", "a", "b", "c"]
    assert ticks(plotting.plot_samples(fit(X), n_samples=2)) == ["a", "b", "c"]
    assert "b = same" in ticks(plotting.plot_filters(fit(X)))
