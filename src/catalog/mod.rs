//! What commands are: their names, arguments, keys and flags. The code that runs them is in `commands`,
//! which installs their descriptions here when the program starts. A command's id joins the two.

mod args;
mod description;
mod flags;
mod key_spec;
mod merge;
mod registry;
mod renames;
mod tips;

pub use self::args::{Args, Keyword, Options};
pub use self::description::{ChannelUse, DatabaseUse, Description, KeyFinder, ProgramName, Topic};
pub use self::flags::{Categories, Flags, Traits};
pub use self::key_spec::{Begin, Find, KeySpec, KeyUse};
pub use self::merge::Merge;
pub use self::registry::{CommandSpec, Registry, clipped};
pub use self::renames::Renames;
pub use self::tips::Tip;
