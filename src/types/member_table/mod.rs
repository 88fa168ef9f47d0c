//! The member_table type.
