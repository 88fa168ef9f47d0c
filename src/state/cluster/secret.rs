//! The password with which nodes log in to each other to move slots. Each node draws one when it starts, and
//! takes any lower one that it hears on the bus, so all end up with the same.

use crate::state::replication::ReplId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret(pub [u8; 40]);

impl Secret {
    /// It does not come from the view's generator, whose other outputs are public.
    pub fn random() -> Self {
        Self(ReplId::random().0)
    }

    /// Takes the same time wherever the first difference is.
    pub fn matches(&self, password: &[u8]) -> bool {
        password.len() == self.0.len() && openssl::memcmp::eq(&self.0, password)
    }
}
