//! Naming the fields that a change to a hash concerns, for the subkey channels of keyspace notifications.

use std::sync::Arc;

use super::Edit;
use crate::primitives::time::Millis;
use crate::store::keyspace::event::EventClass;
use crate::store::types::hash::Hash;

impl Edit<'_, Hash> {
    /// Whether a subkey channel is chosen, and some client could be subscribed to it.
    #[inline]
    pub fn names_fields(&self) -> bool {
        self.exec.announced.intersects(EventClass::SUBKEY_CHANNELS)
    }

    /// Gives the fields that this edit's events name. Call it after the change.
    #[inline]
    pub fn name_fields<'f>(&mut self, fields: impl IntoIterator<Item = &'f [u8]>) {
        if self.names_fields() && self.changed {
            self.exec.subkeys = Some(Arc::new(fields.into_iter().collect()));
        }
    }

    /// Names the fields that are about to be removed by [`Hash::remove_expired`].
    pub(in crate::store::keyspace) fn name_expired_fields(&mut self, now: Millis, at_most: usize) {
        if self.names_fields() {
            let expired = |hash: &Hash| Arc::new(hash.expired_fields(now).take(at_most).collect());
            self.exec.subkeys = self.get().map(expired);
        }
    }
}
