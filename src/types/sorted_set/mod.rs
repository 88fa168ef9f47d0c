//! The sorted_set type.
