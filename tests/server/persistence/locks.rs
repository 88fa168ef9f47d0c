//! Only a lock that another process holds is fatal. Some file systems have no locks at all.

use support::{Value, free_port};

use super::folder::{Folder, check};
use super::{LOGGED, WITH_RULE, run_all};

#[test]
fn data_and_the_node_file_are_saved_where_files_cannot_be_locked() {
    for errno in [libc::ENOLCK, libc::EOPNOTSUPP, libc::ENOSYS] {
        let folder = Folder::new();
        let bus_port = free_port().unwrap().to_string();
        let launch = folder.launch(&[LOGGED, WITH_RULE].concat());
        let launch = launch.args(&["--cluster-enabled", "yes", "--cluster-port", &bus_port]);
        let server = launch
            .prepare(move |command| deny_flock(command, errno))
            .start()
            .unwrap();
        let mut client = server.client();
        client.call_once_loaded(&["DBSIZE"]).unwrap();
        let replies = run_all(&mut client, &["CLUSTER ADDSLOTS 7", "SAVE"]);
        assert_eq!(replies, [Value::ok(), Value::ok()]);

        check(&["check-rdb"], &folder.rdb()).unwrap();
        check(&["check-aof"], &folder.manifest()).unwrap();
        let nodes = std::fs::read_to_string(folder.path("nodes.conf")).unwrap();
        assert!(nodes.contains("connected 7"), "{nodes}");
        assert_eq!(server.log().matches("cannot lock").count(), 1);
    }
}

#[allow(unsafe_code)]
fn deny_flock(command: &mut std::process::Command, errno: i32) {
    use std::os::unix::process::CommandExt;

    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let filter = SeccompFilter::new(
        [(libc::SYS_flock, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(errno as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program = filter.and_then(BpfProgram::try_from).unwrap();
    let install =
        move || seccompiler::apply_filter(&program).map_err(|_| std::io::Error::last_os_error());
    // SAFETY: the closure makes two system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(install) };
}
