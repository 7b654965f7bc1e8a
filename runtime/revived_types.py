"""`tl.revived_types`: how objects of your own classes are saved and brought back."""

from tensorlet.saved_model.revived_types import (
    VersionedTypeRegistration,
    deserialize,
    register_revived_type,
    serialize,
)

__all__ = ["VersionedTypeRegistration", "deserialize", "register_revived_type", "serialize"]
