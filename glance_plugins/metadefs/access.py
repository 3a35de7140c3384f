"""One caller's way to a namespace: visibility, policy and 403-to-404 hiding."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from glance_core import Session
from glance_core.errors import Forbidden, GlanceError, NotFound, quoted
from glance_plugins.metadefs import namespace_rows
from glance_plugins.metadefs.model import Document, Namespace
from glance_plugins.metadefs.namespace_rows import NamespaceViewer
from glance_plugins.metadefs.storage import MetadefStorage, Transaction

Result = TypeVar("Result")
Work = Callable[[Transaction, Namespace], Result]

GET_NAMESPACE = "get_metadef_namespace"
DELETE_NAMESPACE = "delete_metadef_namespace"


class _ChangedMeanwhile(Exception):
    pass


class NamespaceAccess:
    """Reads and changes namespaces for one caller, as policy allows.

    Policy is never asked inside a transaction, because its engine may be across the network.
    """

    def __init__(self, storage: MetadefStorage, session: Session) -> None:
        self.storage, self.session = storage, session

    @property
    def viewer(self) -> NamespaceViewer:
        return NamespaceViewer(self.session.caller.project_id, self.session.is_admin)

    def read(self, name: str, rules: Sequence[str], work: Work[Result]) -> tuple[Namespace, Result]:
        """Run `work` on a namespace, and hand over its result or its error only if `rules` allow."""

        def fetch(transaction: Transaction) -> tuple[Namespace, Result | GlanceError]:
            namespace = namespace_rows.get(transaction, name)
            if namespace is None:
                raise _no_namespace(name)
            try:
                return namespace, work(transaction, namespace)
            except GlanceError as error:
                return namespace, error

        namespace, outcome = self.storage.read(fetch)
        if not self.viewer.sees(namespace):
            raise _no_namespace(name)
        self._require(rules, _target(namespace), _no_namespace(name))
        if isinstance(outcome, GlanceError):
            raise outcome
        return namespace, outcome

    def change(self, name: str, rules: Sequence[str], work: Work[Result]) -> tuple[Namespace, Result]:
        """Run `work` with the namespace locked, as it was when `rules` allowed the change."""
        self.require_writer()
        while True:
            authorized, _ = self.read(name, rules, lambda transaction, namespace: None)
            try:
                return self._locked(authorized, work)
            except _ChangedMeanwhile:
                continue

    def require(self, rules: Sequence[str]) -> None:
        """Require `rules` for a use case that concerns no single namespace."""
        target = {"project_id": self.session.caller.project_id}
        self._require(rules, target, NotFound("No metadata definitions were found."))

    def require_writer(self) -> None:
        if self.session.caller.read_only:
            raise Forbidden("This caller has read-only access.")

    def allowed(self, rule: str, namespaces: Sequence[Namespace]) -> list[Namespace]:
        verdicts = self.session.decide(rule, [_target(namespace) for namespace in namespaces])
        return [namespace for namespace, verdict in zip(namespaces, verdicts, strict=True) if verdict]

    def _require(self, rules: Sequence[str], target: Document, hidden: NotFound) -> None:
        for rule in rules:
            if not self.session.decide(rule, [target])[0]:
                if rule != GET_NAMESPACE and self.session.decide(GET_NAMESPACE, [target])[0]:
                    raise Forbidden(f"Policy rule {rule} does not allow this.")
                raise hidden

    def _locked(self, authorized: Namespace, work: Work[Result]) -> tuple[Namespace, Result]:
        def write(transaction: Transaction) -> tuple[Namespace, Result]:
            namespace = namespace_rows.get(transaction, authorized.namespace, lock=True)
            if namespace is None or _target(namespace) != _target(authorized):
                raise _ChangedMeanwhile
            return namespace, work(transaction, namespace)

        return self.storage.write(write, of=authorized.namespace)


def require_unprotected(namespace: Namespace) -> None:
    if namespace.protected:
        raise Forbidden(f"The namespace {quoted(namespace.namespace)} is protected; nothing of it can be deleted.")


def _target(namespace: Namespace) -> Document:
    return {"project_id": namespace.owner, "visibility": namespace.settings["visibility"]}


def _no_namespace(name: str) -> NotFound:
    return NotFound(f"No metadata definition namespace {quoted(name)} was found.")
