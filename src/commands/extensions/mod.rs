//! The added types. Each is one folder here, and one line of the table below. `docs/extending.md` has the steps.

mod sketch;
mod vectors;

use super::{Command, Family};
use crate::catalog::Categories;
use crate::resp::Encoder;
use crate::store::types::added::{self, AddedType};

/// Declares each folder as a module, and lists its `EXTENSION`.
macro_rules! extensions {
    ($($folder:ident,)*) => {
        $(pub mod $folder;)*

        const EXTENSIONS: &[Extension] = &[$($folder::EXTENSION),*];
    };
}

extensions! {
    bloom,
    count_min,
    cuckoo,
    json,
    search,
    t_digest,
    top_k,
    vector_set,
}

/// Everything that one folder adds to the server.
pub struct Extension {
    /// The commands' group in COMMAND DOCS and the reference page.
    pub group: &'static str,
    /// The ACL category of all its commands. The category is created if no other command has it.
    pub category: &'static str,
    /// One table of commands for each file that has some.
    pub tables: &'static [&'static [Command]],
    pub types: &'static [&'static AddedType],
    /// Its entry in MODULE LIST and HELLO, if any. Extensions that give the same name share one entry.
    pub module: Option<Module>,
}

/// A Redis module whose presence clients test for.
#[derive(Clone, Copy)]
pub struct Module {
    pub name: &'static str,
    pub version: i64,
}

/// Tells the lower layers about the types and their ACL categories.
pub(super) fn install() {
    added::install(
        EXTENSIONS
            .iter()
            .flat_map(|extension| extension.types)
            .copied(),
    );
    Categories::install(EXTENSIONS.iter().map(|extension| extension.category));
}

/// The extensions' commands. [`install`] must have run, since it creates their categories.
pub(super) fn families() -> impl Iterator<Item = Family> {
    EXTENSIONS.iter().map(|extension| Family {
        group: extension.group,
        category: Categories::named(extension.category.as_bytes()).expect("it is installed"),
        tables: extension.tables,
    })
}

/// Each module once, in the order of their names.
pub(super) fn modules() -> Vec<Module> {
    let mut modules: Vec<_> = EXTENSIONS
        .iter()
        .filter_map(|extension| extension.module)
        .collect();
    modules.sort_by_key(|module| module.name);
    modules.dedup_by_key(|module| module.name);
    modules
}

/// Writes the list that MODULE LIST and HELLO give.
pub(super) fn write_modules(out: &mut Encoder) {
    let modules = modules();
    out.array(modules.len());
    for module in modules {
        out.map(4);
        out.field("name").bulk(module.name.as_bytes());
        out.field("ver").int(module.version);
        out.field("path").bulk(b"");
        out.field("args").array(0);
    }
}
