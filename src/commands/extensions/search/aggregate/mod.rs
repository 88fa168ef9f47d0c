//! FT.AGGREGATE's pipeline, through which rows pass. Each shard loads its own rows and runs the first steps, as far as
//! those look at one row at a time. The rest run on all rows together.

mod cursors;
mod plan;
mod reducers;
mod steps;

pub use self::cursors::{Cursor, Cursors};
pub use self::plan::{Input, Plan, SCORE_FIELD, Stage};
pub use self::steps::Row;
