//! Packed strings.
