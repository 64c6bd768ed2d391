"""A deploy without a replica, for tests that drive the pipeline by hand."""

from consumer.changes import switch
from consumer.changes.seeding import seed
from consumer.state import in_force
from consumer.store.transaction import Transaction, transact


def deploy_spec(store, spec, retained=()):
    """Returns the spec that is then in force, and what was logged."""

    def work(transaction):
        if not (stored := in_force.read(transaction)):
            return switch.start(transaction, spec)
        return switch.deploy(transaction, switch.resolved(transaction, stored, spec), dict(retained))

    logged = transact(store, spec.model, work)
    for _ in seed(store, spec.model, dict(retained)):
        pass
    return in_force.require_spec(Transaction(store, spec.model)), logged
