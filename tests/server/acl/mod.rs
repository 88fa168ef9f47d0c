//! Users and their rights, with the operator and the users on different workers.

mod databases;
mod files;
mod rights;
mod strangers;
mod transactions;

use support::{Client, Server, Value};

#[track_caller]
fn set_user(operator: &mut Client, name_and_rules: &str) {
    let reply = operator.run(&format!("ACL SETUSER {name_and_rules}"));
    assert_eq!(reply, Value::ok());
}

#[track_caller]
fn logged_in(server: &Server, name_and_password: &str) -> Client {
    let mut client = server.client();
    let reply = client.run(&format!("AUTH {name_and_password}"));
    assert_eq!(reply, Value::ok());
    client
}
