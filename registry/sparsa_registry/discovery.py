"""Find plugins through the entry-point group `sparsa`."""

import functools
from collections.abc import Iterable
from importlib import metadata

import pluggy

from sparsa_registry.catalogue import Catalogue, LoadError
from sparsa_registry.records import Component

ENTRY_POINT_GROUP = OWN_DISTRIBUTION = "sparsa"
hookimpl = pluggy.HookimplMarker(ENTRY_POINT_GROUP)


class HookSpecifications:
    @pluggy.HookspecMarker(ENTRY_POINT_GROUP)
    def sparsa_components(self) -> Iterable[Component]:
        """Yield the plugin's records."""
        raise NotImplementedError


@functools.cache
def discover() -> Catalogue:
    """Load the components of every installed plugin, once for each process.

    Returns
    -------
    Catalogue
        The process's catalogue. A plugin that fails to load is listed in its `load_errors`, and
        does not affect the others.
    """
    catalogue = Catalogue()
    entries = [
        (entry.dist.name if entry.dist else "", entry)
        for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)
    ]
    # Built-in components come first, so that a duplicate name cannot replace one.
    entries.sort(key=lambda pair: (pair[0] != OWN_DISTRIBUTION, pair[0], pair[1].name))
    for distribution, entry in entries:
        causes = []
        try:
            components = collect_components(entry.load())
        except (Exception, SystemExit) as error:
            components, causes = [], [f"{type(error).__name__}: {error}"]
        for component in components:
            try:
                catalogue.add(component)
                object.__setattr__(component, "distribution", distribution)
            except Exception as error:
                causes.append(str(error))
        catalogue.load_errors += [LoadError(distribution, entry.value, cause) for cause in causes]
    return catalogue


def collect_components(plugin: object) -> list[Component]:
    """Return the records that the hook of `plugin` yields.

    Each plugin gets its own manager, because an exception in a shared one would discard the results
    of all the plugins.
    """
    manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
    manager.add_hookspecs(HookSpecifications)
    manager.register(plugin)
    manager.check_pending()
    if not manager.hook.sparsa_components.get_hookimpls():
        raise LookupError("it has no function sparsa_components marked with @hookimpl")
    return [record for records in manager.hook.sparsa_components() for record in records]
