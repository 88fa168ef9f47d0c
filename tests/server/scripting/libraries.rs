//! Function libraries that were written for another server, or for another Lua.

use std::fs;

use support::{Client, Server, Value, encode_command};

use super::{assert_fails, eval, library};
use crate::server::persistence::folder::Folder;

#[test]
fn valkeys_name_for_the_api_works_in_libraries_and_scripts() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let source = "#!lua name=theirs
        server.log(server.LOG_DEBUG, server.SERVER_NAME, server.VALKEY_VERSION)
        server.register_function('put', function(keys) return server.call('SET', keys[1], 'v') end)";
    assert_eq!(
        client.call(&["FUNCTION", "LOAD", source]),
        Value::bulk("theirs")
    );
    assert_eq!(client.run("FCALL put 1 k"), Value::ok());
    assert_eq!(
        eval(&mut client, "return server.call('GET', 'k')"),
        Value::bulk("v")
    );
}

#[track_caller]
fn assert_kept(client: &mut Client, source: &str) {
    assert_fails(
        client.run("FCALL jumps 0"),
        "Library 'jumps' is stored but could not be loaded: Error compiling function: user_function:2: '=' expected near 'done'",
    );
    let listed = client.run("FUNCTION LIST LIBRARYNAME jumps WITHCODE");
    assert_eq!(
        listed.as_items().unwrap()[0].field("library_code"),
        Some(&Value::bulk(source))
    );
    assert_eq!(client.run("FCALL plain 0").as_int(), Some(2));
}

#[test]
fn a_stored_library_that_does_not_compile_is_kept_until_it_is_replaced() {
    let folder = Folder::new();
    let source = library("jumps", "goto done ::done::");
    let with_aof = ["--appendonly", "yes"];
    drop(folder.start(&with_aof));
    let mut log = Vec::new();
    for source in [&source, &library("plain", "return 2")] {
        encode_command(&mut log, &["FUNCTION", "LOAD", source]);
    }
    fs::write(folder.incremental(), log).unwrap();

    let (server, mut client) = folder.start(&with_aof);
    assert_kept(&mut client, &source);
    assert!(server.log().contains("library 'jumps' is kept"));
    assert_eq!(client.run("SAVE"), Value::ok());
    drop(server);

    let (_server, mut client) = folder.start(&["--appendonly", "no"]);
    assert_kept(&mut client, &source);
    let dump = client.run("FUNCTION DUMP");
    let restore = [
        b"FUNCTION",
        &b"RESTORE"[..],
        dump.as_bytes().unwrap(),
        b"FLUSH",
    ];
    assert_eq!(client.call(&restore), Value::ok());
    assert_kept(&mut client, &source);

    let mut replace = |source: &str| client.call(&["FUNCTION", "LOAD", "REPLACE", source]);
    assert_fails(replace(&source), "Error compiling function");
    replace(&library("jumps", "return 1"));
    assert_eq!(client.run("FCALL jumps 0").as_int(), Some(1));
    assert_eq!(
        client.run("FCALL other 0"),
        Value::error("ERR Function not found")
    );
}
