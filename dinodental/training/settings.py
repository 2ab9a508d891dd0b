"""A training's settings in three layers: the recipe, the plan over it, and the user's own choices over both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from detectron2.config import CfgNode

from dinodental.config import flatten, keys_of, override
from dinodental.modeling.names import RESOLVED_KEYS, resolve_encoder
from dinodental.training.task import get_task

type Keys = Mapping[str, Any]  # config values by their dotted keys

# A length is given in one of two ways. Setting a key on the left resets the one on the right, which would outweigh it.
RESETS = {"SOLVER.MAX_ITER": "SOLVER.EPOCH_LIMIT", "SOLVER.EPOCHS": "SOLVER.MAX_ITER"}
PLAN_LISTS = ("SET_WITH_WINDOWS", "SET_IF_ALL_SMALL")  # in INPUT: what a recipe has its plan change


def with_resets(keys: Keys) -> dict[str, Any]:
    return {reset: 0 for key, reset in RESETS.items() if key in keys} | dict(keys)


@dataclass(frozen=True)
class Settings:
    recipe: CfgNode  # a config file's, or that of the run which is started from
    user: Sequence[tuple[str, Keys]]  # from their own files, their options and --set, with the origin that errors name
    class_count: int
    plan: Keys = field(default_factory=dict)

    @cached_property
    def user_keys(self) -> set[str]:
        return {key for _, keys in self.user for key in keys}

    @cached_property
    def cfg(self) -> CfgNode:
        """The resolved config."""
        cfg = self.recipe.clone()
        for origin, keys in ((" or ".join(f"INPUT.{name}" for name in PLAN_LISTS), self.plan), *self.user):
            override(cfg, keys, origin)
        # A later training from this run may plan anew, and must keep what this user chose.
        for name in PLAN_LISTS:
            changes = keys_of(cfg.INPUT[name]).items()
            cfg.INPUT[name] = tuple(f"{key}={value}" for key, value in changes if key not in self.user_keys)
        task = get_task(cfg.TASK)
        cfg.MODEL.META_ARCHITECTURE = cfg.MODEL.META_ARCHITECTURE or task.architecture
        task.configure(cfg, self.class_count)
        resolve_encoder(cfg.MODEL.ENCODER)
        return cfg

    def with_plan(self, keys: Keys) -> Self:
        """Adds keys to the plan. One that has windows also has what the recipe sets along with them."""
        recipe = self.recipe.clone()
        for key in RESOLVED_KEYS:  # so that a weight file is not recognised again
            recipe.MODEL.ENCODER[key] = self.cfg.MODEL.ENCODER[key]
        planned = replace(self, recipe=recipe, plan={**self.plan, **keys})
        if planned.cfg.INPUT.PLAN and planned.cfg.INPUT.WINDOWS.ZOOM:
            return replace(planned, plan={**keys_of(planned.cfg.INPUT.SET_WITH_WINDOWS), **planned.plan})
        return planned

    @property
    def unplanned(self) -> dict[str, Any]:
        """The recipe's values of the keys that the plan has changed, apart from the windows, which are in the spec."""
        changed = self.plan.keys() - self.user_keys
        return {key: value for key, value in flatten(self.recipe) if key in changed and ".WINDOWS." not in key}
