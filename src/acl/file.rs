//! ACL SAVE and ACL LOAD, for whichever thread waits for the disk.

use std::path::Path;
use std::sync::Mutex;

use super::Users;
use crate::admin::Admin;
use crate::config;
use crate::resp::Error;

/// Two saves at once would write the same temporary file.
static SAVING: Mutex<()> = Mutex::new(());

pub fn save_file(admin: &Admin, path: &Path) -> Result<(), Error> {
    let _alone = SAVING.lock();
    config::save_users(&admin.acl.users(), path).map_err(|cause| {
        tracing::warn!("ACL SAVE has failed: {cause}");
        format!("ERR There was an error trying to save the ACLs: {cause}").into()
    })
}

/// Reads the users, and changes nothing.
pub fn read_file(admin: &Admin, path: &Path) -> Result<Users, Error> {
    config::load_users(&admin.config.current(), path).map_err(|cause| {
        format!("ERR {cause}. No change to the previously active ACL rules was performed").into()
    })
}
