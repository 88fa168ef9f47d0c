//! A log that once used more databases than there now are.

use support::Value;

use super::folder::Folder;
use super::{LOGGED, run_all};

#[test]
fn a_log_loads_if_no_key_is_left_in_the_databases_that_are_gone() {
    let folder = Folder::new();
    let fewer = [LOGGED, &["--databases", "2"]].concat();
    let (server, mut client) = folder.start(LOGGED);
    run_all(
        &mut client,
        &["SET here 1", "COPY here there DB 5", "SWAPDB 5 6"],
    );
    drop(server);
    assert!(folder.refusal(&fewer).contains("keys in database 6"));

    let (server, mut client) = folder.start(LOGGED);
    run_all(&mut client, &["SELECT 6", "MOVE there 0"]);
    drop(server);
    let (_server, mut client) = folder.start(&fewer);
    assert_eq!(client.run("EXISTS here there"), Value::Int(2));
}
