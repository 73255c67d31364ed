"""Running a recipe, and the table that it ends with."""

import tempfile
import time
from html import escape
from pathlib import Path
from typing import Any

from workbench.corpus.summary import Summary, as_table, mean_and_deviation
from workbench.errors import require_at_least
from workbench.recipes.papers import catalogue
from workbench.recipes.papers.data import shrunk
from workbench.recipes.papers.recipe import Recipe
from workbench.recipes.papers.steps import add_recipe
from workbench.recipes.plan import Plan
from workbench.recipes.stages import Out, as_output
from workbench.runs.record import scores_of


class Reproduction(Summary):
    """A run's figures, as means over its seeds. It shows as a table beside the published ones."""

    def __repr__(self) -> str:
        rows = []
        for name in dict.fromkeys([*self["seeds"][0], *self["published"]]):
            ours, deviation, published = self.get(name), self.get(f"{name}_deviation"), self["published"].get(name)
            if isinstance(ours, float) or published is not None:
                cell = _shown(name, ours) + (f" ± {_shown(name, deviation)}" if deviation is not None else "")
                rows.append({"figure": name.replace("_", " "), "ours": cell, "published": _shown(name, published)})
        seconds = f", {self['seconds']:,.0f} s" if "seconds" in self else ""
        title = f"{self['recipe']}: {len(self['seeds'])} seed(s){seconds}, on the {self['split']} split"
        source = [f"Published figures: {self['source']}."] if self["source"] else []
        return "\n".join([title, "", as_table(rows), "", *source, *(f"- {line}" for line in self["differences"])])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def reproduce(
    recipe: Recipe | str,
    out: Out,
    *,
    data: str | Path | None = None,
    seeds: int = 1,
    smoke: bool = False,
    **changes: Any,
) -> Reproduction:
    """Run a recipe, with any of its settings changed. `data` holds the data sets; missing ones are downloaded there.

    The first seed's models go in `out`, and each other's in `out/seed-N`. `smoke` takes the same steps in seconds,
    with a tiny model on the built-in sample.
    """
    require_at_least(1, seeds=seeds)
    started = time.monotonic()
    recipe = catalogue.recipe(recipe) if isinstance(recipe, str) else recipe
    differences = _differences(recipe.override(**changes), smoke)
    plan = Plan(as_output(out))
    with tempfile.TemporaryDirectory() as scratch:
        recipe = (shrunk(recipe, Path(scratch)) if smoke else recipe).override(**changes)
        folder, first = None if data is None else Path(data), recipe.pretrain.seed
        collectors = [add_recipe(plan, recipe, folder, "")]
        for seed in range(first + 1, first + seeds):
            collectors.append(add_recipe(plan, recipe.override(seed=seed), folder, f"seed-{seed}/"))
        resumed = plan.run(recipe.pretrain.device)

    about, runs = recipe.about, [collect() for collect in collectors]
    result = Reproduction(recipe=about.name, **mean_and_deviation(runs), seeds=runs, **resumed)
    result.update(published=dict(about.published), source=about.source, differences=differences)
    result["seconds_since_resuming" if resumed.get("resumed_from_step") else "seconds"] = time.monotonic() - started
    settings = {
        "recipe": about.name,
        "smoke": smoke,
        **{name: _plain(value) for name, value in recipe.settings().items()},
    }
    settings = {name: value for name, value in settings.items() if not (smoke and str(value).startswith(scratch))}
    scores = {
        "scores": scores_of(result),
        "scores_by_seed": {first + index: scores_of(run) for index, run in enumerate(runs)},
    }
    plan.record(plan.named("lm", "classifier-forwards", "classifier"), result, settings=settings, **scores)
    return result


def _differences(recipe: Recipe, smoke: bool) -> list[str]:
    about = recipe.about
    lines = ["This was a smoke run: a tiny model on synthetic text. Its figures compare with nothing."] * smoke
    lines += ["This project has never run this recipe at full size."] * (not about.has_been_run)
    stock = catalogue.recipes().get(about.name, recipe).settings()
    changed = {name: value for name, value in recipe.settings().items() if value != stock.get(name)}
    lines += [f"{name} was {value}, not {stock.get(name)}." for name, value in changed.items()]
    return [*lines, *about.differences]


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, type | Path) else value


def _shown(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if "accuracy" in name or "f1" in name else f"{value:.2f}"
