//! The file I/O of ACL SAVE and ACL LOAD.

use std::path::Path;
use std::sync::Mutex;

use crate::config::Config;
use crate::config::users::{Users, file_text, load_users};
use crate::resp::Error;
use crate::state::persistence::files::replace_operator_file;

/// Lets one save finish before the next begins.
static SAVING: Mutex<()> = Mutex::new(());

pub fn save_file(users: &Users, path: &Path) -> Result<(), Error> {
    let _alone = SAVING.lock();
    let outcome = file_text(users, path).and_then(|text| replace_operator_file(path, &text));
    outcome.map_err(|cause| {
        tracing::warn!("ACL SAVE has failed: {cause}");
        format!("ERR There was an error trying to save the ACLs: {cause}").into()
    })
}

/// Reads the users, and changes nothing.
pub fn read_file(config: &Config, path: &Path) -> Result<Users, Error> {
    load_users(config, path).map_err(|mistakes| {
        let cause = &mistakes[0];
        format!("ERR {cause}. No change to the previously active ACL rules was performed").into()
    })
}
