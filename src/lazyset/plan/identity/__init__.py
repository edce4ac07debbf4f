"""When two things are the same. An identity is a digest of content, and different content gives a different one.

Equal content gives equal identities in any process of the same Python and libraries. Nothing stored by users depends
on them, so they may change between releases.
"""

from lazyset.plan.identity.columns import ColumnHasher, batch_identity, group_identities
from lazyset.plan.identity.plans import plan_identity
from lazyset.plan.identity.values import Hasher, NoIdentity, identity_of, identity_or_unique, unique_identity

__all__ = [
    "ColumnHasher",
    "Hasher",
    "NoIdentity",
    "batch_identity",
    "group_identities",
    "identity_of",
    "identity_or_unique",
    "plan_identity",
    "unique_identity",
]
