//! Logging in by the common name of a certificate.

use support::{Authority, Client, Secured, Value};

use super::VERSIONS;
use crate::server::{assert_error, info_number};

/// Has the users `alice`, who may only read, and `retired`, who is off. The default user needs AUTH.
fn with_users(args: &[&str]) -> (Secured, Client) {
    let secured = Secured::start(args);
    let mut control = secured.server.client();
    for line in [
        "ACL SETUSER alice on >unused ~* +@read +acl|whoami",
        "ACL SETUSER retired off nopass +@all",
        "CONFIG SET requirepass secret tls-auth-clients-user CN",
    ] {
        assert_eq!(control.run(line), Value::ok());
    }
    (secured, control)
}

#[test]
fn a_client_is_its_certificates_user_from_its_first_command_and_when_it_resumes() {
    let (secured, _) = with_users(&[]);
    let alice = secured.authority.issue("alice");
    for version in VERSIONS {
        let config = secured.authority.client_of(&[version], Some(&alice));
        for _ in 0..2 {
            let mut client = Client::connect_tls(secured.address(), &config).unwrap();
            assert_eq!(client.run("ACL WHOAMI"), Value::bulk("alice"));
            assert_error(client.run("SET key 1"), "NOPERM");
            client.run("RESET");
            assert_error(client.run("GET key"), "NOAUTH");
        }
    }
}

#[test]
fn a_name_that_is_no_active_users_is_logged_and_gives_no_rights() {
    let (secured, mut control) = with_users(&[]);
    for name in ["nobody", "retired", "Alice"] {
        let config = secured
            .authority
            .client(Some(&secured.authority.issue(name)));
        assert_error(secured.connect(&config).unwrap().run("GET key"), "NOAUTH");
        let log = control.run("ACL LOG 1");
        let entry = &log.as_items().unwrap()[0];
        assert_eq!(entry.field("reason"), Some(&Value::bulk("tls-cert")));
        assert_eq!(entry.field("username"), Some(&Value::bulk(name)));
    }
    assert_eq!(info_number(&mut control, "acl_access_denied_tls_cert"), 3);
}

#[test]
fn a_name_counts_only_if_it_is_vouched_for_and_asked_for() {
    let (secured, mut control) = with_users(&["--tls-auth-clients", "optional"]);
    let other = Authority::new("other");
    let forged = other.issue("alice");
    let genuine = secured.authority.issue("alice");
    let connect = |identity| secured.connect(&secured.authority.client(identity));
    assert!(connect(Some(&forged)).is_err());
    assert_error(connect(None).unwrap().run("GET key"), "NOAUTH");

    control.run("CONFIG SET tls-auth-clients no");
    assert_error(connect(Some(&forged)).unwrap().run("GET key"), "NOAUTH");
    control.run("CONFIG SET tls-auth-clients yes tls-auth-clients-user off");
    assert_error(connect(Some(&genuine)).unwrap().run("GET key"), "NOAUTH");
}
