//! Picks cases by name. A filter that picks nothing is a mistake, and is reported.

use anyhow::{Result, ensure};

/// The names that the filters pick, in their own order; all of them if there is no filter.
///
/// A whole name picks only itself, or `get-p1` could never be run without `get-p16`.
pub fn select<'a>(names: &[&'a str], filters: &[String]) -> Result<Vec<&'a str>> {
    let picks = |filter: &str, name: &str| {
        if names.contains(&filter) {
            name == filter
        } else {
            name.contains(filter)
        }
    };
    for filter in filters {
        let found = names.iter().any(|name| picks(filter, name));
        ensure!(found, "no case matches `{filter}`; --list shows them all");
    }
    let mut selected = names.to_vec();
    if !filters.is_empty() {
        selected.retain(|name| filters.iter().any(|filter| picks(filter, name)));
    }
    Ok(selected)
}
