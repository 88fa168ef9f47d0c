//! The source of function libraries, which is carried from the files that are loaded to those that
//! are saved.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Libraries(BTreeMap<Vec<u8>, Vec<u8>>);

impl Libraries {
    /// Replaces any library of the same name, which the first line gives as `name=`.
    pub fn add(&mut self, code: &[u8]) {
        let first_line = code.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let mut words = first_line.split(u8::is_ascii_whitespace);
        let name = words.find_map(|word| word.strip_prefix(b"name="));
        self.0.insert(name.unwrap_or(code).to_vec(), code.to_vec());
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.0.remove(name);
    }

    pub fn sources(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.values().map(Vec::as_slice)
    }
}
