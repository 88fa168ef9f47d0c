//! How an added type is saved and loaded: as a sequence of fields, of the kinds that Redis gives its
//! modules. The RDB code writes the type's name before them, and the end marker after.

use std::borrow::Cow;
use std::sync::Arc;

pub trait FieldWriter {
    fn unsigned(&mut self, number: u64);
    fn float(&mut self, number: f32);
    fn double(&mut self, number: f64);
    fn string(&mut self, bytes: &[u8]);

    /// Writes one string field that holds all the chunks. A writer of files does so without joining them in memory.
    fn joined_string(&mut self, chunks: &[Arc<[u8]>]) {
        self.string(&chunks.concat());
    }
}

/// Each method fails if the next field is of another kind, or if there is none.
pub trait FieldReader<'a> {
    fn unsigned(&mut self) -> Result<u64, Corrupt>;
    fn float(&mut self) -> Result<f32, Corrupt>;
    fn double(&mut self) -> Result<f64, Corrupt>;
    fn string(&mut self) -> Result<Cow<'a, [u8]>, Corrupt>;
}

impl dyn FieldReader<'_> + '_ {
    /// Reads an unsigned field that must fit in a `T`.
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Corrupt> {
        T::try_from(self.unsigned()?).or(Err(Corrupt("a module's field is too large")))
    }
}

/// Why a saved value cannot be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt(pub &'static str);

impl Corrupt {
    pub fn unless(is_sound: bool, reason: &'static str) -> Result<(), Self> {
        is_sound.then_some(()).ok_or(Self(reason))
    }
}
