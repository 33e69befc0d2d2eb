"""The available components, indexed by kind and name."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from sparsa_registry.records import Component, Flowchart
from sparsa_registry.requirements import describe_unmet_requirement
from sparsa_registry.suggestions import suggest_name
from sparsa_registry.targets import resolve
from sparsa_registry.validation import find_validation_errors

C = TypeVar("C", bound=Component)


class LoadError(NamedTuple):
    """The reason why a plugin, or one of its records, did not load."""

    distribution: str
    module: str
    cause: str

    def __str__(self) -> str:
        return f"{self.distribution} ({self.module}): {self.cause}"


class Catalogue:
    """A collection of components, indexed by kind and name.

    `Catalogue(records)` skips discovery, and `Catalogue([*discover(), record])` extends it. The
    attribute `hidden` maps each disabled or unavailable component to the reason, and `load_errors`
    lists the plugins that failed to load.

    Parameters
    ----------
    components : Iterable[Component]
        The records to add.
    """

    def __init__(self, components: Iterable[Component] = ()) -> None:
        self._components: dict[tuple[type[Component], str], Component] = {}
        self.hidden: dict[Component, str] = {}
        self.load_errors: list[LoadError] = []
        self.listeners: set[Callable[[], object]] = set()
        """Called after each change, so that caches derived from the catalogue can be cleared."""
        for component in components:
            self.add(component)

    def add(self, component: Component) -> None:
        """Add a component, or hide it if it is disabled or has an unmet requirement.

        Parameters
        ----------
        component : Component
            The record to add.

        Raises
        ------
        ValueError
            If `component` is malformed, or its kind and name are already in use.
        """
        if self._find_existing(component):
            raise ValueError(f"there is already one {component.kind} named {component.name!r}")
        self._insert(component)

    def put(self, component: Component) -> None:
        """Add a component, and replace any existing one of the same kind and name.

        Parameters
        ----------
        component : Component
            The record to add.

        Raises
        ------
        ValueError
            If `component` is malformed, or would replace an installed component other than a
            flowchart.
        """
        existing = self._find_existing(component)
        if existing and existing.distribution and not isinstance(existing, Flowchart):
            raise ValueError(
                f"{existing.distribution} already has the {existing.kind} {existing.name!r}. "
                "Choose another name."
            )
        self._insert(component)

    def _find_existing(self, component: Component) -> Component | None:
        """Validate `component`, and return the existing record with its kind and name."""
        if not isinstance(component, Component):
            raise TypeError(f"{component!r} is not a component record")
        if message := next(find_validation_errors(component), None):
            raise ValueError(f"the {component.kind} {component.name!r} is malformed: {message}")
        return self._components.get((type(component), component.name))

    def _insert(self, component: Component) -> None:
        disabled_names = os.environ.get("SPARSA_DISABLE", "").replace(",", " ").split()
        unmet_requirements = list(filter(None, map(describe_unmet_requirement, component.requires)))
        if component.name in disabled_names:
            self.hidden[component] = "named in SPARSA_DISABLE"
        elif unmet_requirements:
            self.hidden[component] = f"needs {', '.join(unmet_requirements)}"
        else:
            self._components[type(component), component.name] = component
        for listener in self.listeners:
            listener()

    def hide_unloadable(self) -> None:
        """Import the target of each component that has `requires`, and hide those that fail.

        Only an import reveals a missing shared library, and it is too slow for discovery.
        """
        for component in list(self):
            if component.requires and hasattr(component, "target"):
                try:
                    resolve(component.target)
                except Exception as error:
                    self.hidden[component] = f"cannot be loaded: {type(error).__name__}: {error}"
                    del self._components[type(component), component.name]
        for listener in self.listeners:
            listener()

    def __reduce__(self) -> tuple[type["Catalogue"], tuple[list[Component]]]:
        """Pickle only the records, so that a worker checks their requirements itself."""
        return Catalogue, (list(self),)

    def __iter__(self) -> Iterator[Component]:
        return iter(self._components.values())

    def every(self, kind: type[C]) -> list[C]:
        """List the components of one kind.

        Parameters
        ----------
        kind : type[C]
            A record class, such as `Action`.

        Returns
        -------
        list[C]
            The components, in the order in which they were added.
        """
        return [component for component in self if isinstance(component, kind)]

    def get(self, kind: type[C], name: str) -> C:
        """Look up one component.

        Parameters
        ----------
        kind : type[C]
            A record class, such as `Action`.
        name : str
            The component's name.

        Returns
        -------
        C
            The component.

        Raises
        ------
        ValueError
            If it is hidden or does not exist. The message gives the reason or the alternatives.
        """
        match = self._components.get((kind, name))
        if isinstance(match, kind):
            return match
        for component, reason in self.hidden.items():
            if isinstance(component, kind) and component.name == name:
                raise ValueError(f"The {component.kind} {name!r} is hidden: {reason}.")
        hint = suggest_name(name, [component.name for component in self.every(kind)])
        raise ValueError(f"There is no {kind.__name__.lower()} named {name!r}. {hint}")
