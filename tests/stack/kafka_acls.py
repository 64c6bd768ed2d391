"""The permissions of the one user of a broker or cluster that was started with `acls=True`."""

from kafka.admin import ACL, ACLFilter, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.stack.process import wait_until


class Acls:
    """The user starts with none. Each call returns once a broker shows its change; others may lag a bit."""

    @property
    def user_settings(self):
        """The `kafka` settings that connect as the user."""
        return {
            "bootstrap_servers": self.user_address,
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "PLAIN",
            "username": self.username,
            "password": self.password,
        }

    def grant(self, topic, *operations):
        """Operations as Kafka names them, such as "Write". The default, "Read", implies "Describe"."""
        for operation in operations or ["Read"]:
            self._grant(ResourcePattern(ResourceType.TOPIC, topic), ACLOperation[operation.upper()])

    def revoke(self, topic):
        self._revoke(ResourcePattern(ResourceType.TOPIC, topic))

    def grant_group(self, group):
        self._grant(ResourcePattern(ResourceType.GROUP, group), ACLOperation.READ)

    def revoke_group(self, group):
        self._revoke(ResourcePattern(ResourceType.GROUP, group))

    def _grant(self, resource, operation):
        rule = f"User:{self.username}", "*", operation, ACLPermissionType.ALLOW, resource
        with self.admin() as admin:
            assert not admin.create_acls([ACL(*rule)])["failed"]
            wait_until(lambda: admin.describe_acls(ACLFilter(*rule))[0])

    def _revoke(self, resource):
        rules = ACLFilter(f"User:{self.username}", "*", ACLOperation.ANY, ACLPermissionType.ANY, resource)
        with self.admin() as admin:
            admin.delete_acls([rules])
            wait_until(lambda: not admin.describe_acls(rules)[0])
