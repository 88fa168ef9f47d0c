//! A script that runs long, and the other clients meanwhile.

use support::{Client, Server, Value, aof_records, wait_until};

use super::{assert_fails, library};

const BACKTRACKING: &str = "('a'):rep(1000):find(('.-'):rep(50) .. 'b')";

fn start(args: &[&str]) -> Server {
    Server::start(&[&["--busy-reply-threshold", "5"], args].concat())
}

/// The worker has taken the script by the time that this returns, and the caller's PING was not before it.
fn until_busy(server: &Server) -> Client {
    wait_until("the script is noticed", || {
        server.log().contains("other clients get BUSY")
    });
    let mut other = server.client();
    assert_fails(other.run("PING"), "BUSY");
    other
}

#[test]
fn a_loop_is_killed_however_it_is_wrapped_even_with_one_worker() {
    let setups: [&[&str]; 2] = [
        &["--shards", "1"],
        &["--shards", "3", "--spread", "always", "--appendonly", "yes"],
    ];
    for script in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "while true do xpcall(function() while true do end end, function() while true do end end) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "while true do redis.pcall('GET', 'key') end",
        "local function f() return f() end f()",
        BACKTRACKING,
    ] {
        for args in setups {
            let server = start(args);
            let mut runner = server.client();
            let mut earlier = server.client();
            earlier.run("PING");
            runner.send(&["EVAL", script, "0"]);
            let mut other = until_busy(&server);
            assert_fails(earlier.run("SET key value"), "BUSY");
            assert_fails(other.run("FUNCTION KILL"), "BUSY");
            assert_eq!(other.run("SCRIPT KILL"), Value::ok());
            assert_fails(runner.read(), "killed by user");
            wait_until("the server is free", || earlier.run("GET key").is_null());
            assert_eq!(
                runner
                    .call(&["EVAL", "for i = 1, 1e5 do end return 1", "0"])
                    .as_int(),
                Some(1)
            );
        }
    }
}

#[test]
fn a_function_is_described_while_it_runs() {
    let server = start(&[]);
    let mut runner = server.client();
    runner.call(&["FUNCTION", "LOAD", &library("spin", "while true do end")]);
    runner.send(&["FCALL", "spin", "0", "word"]);
    let mut other = until_busy(&server);
    let stats = other.run("FUNCTION STATS");
    let command = stats
        .field("running_script")
        .and_then(|script| script.field("command"));
    assert_eq!(
        command,
        Some(&Value::bulks(&["FCALL", "spin", "0", "word"]))
    );
    assert_eq!(other.run("FUNCTION KILL"), Value::ok());
    assert_fails(runner.read(), "killed by user");
}

#[test]
fn a_script_that_has_written_ends_only_with_the_server_and_is_not_logged() {
    let server = &mut start(&["--shards", "1", "--appendonly", "yes"]);
    let mut runner = server.client();
    runner.run("SET before 1");
    let script = "redis.call('SET', 'half', 1) while true do end";
    runner.send(&["EVAL", script, "0"]);
    let mut other = until_busy(server);
    assert_fails(other.run("SCRIPT KILL"), "UNKILLABLE");
    assert_fails(other.run("SHUTDOWN"), "BUSY");
    assert_fails(other.run("SHUTDOWN NOSAVE ABORT"), "syntax error");
    assert!(other.try_call(&["SHUTDOWN", "NOSAVE"]).is_err());
    assert!(server.wait_for_exit().success());
    assert_eq!(aof_records(server).pop().unwrap()[1], b"before");
}

#[test]
fn a_library_that_never_finishes_loading_times_out() {
    let server = Server::start(&[]);
    for code in ["while true do end", BACKTRACKING] {
        let source = format!("#!lua name=endless\n{code}");
        let reply = server.client().call(&["FUNCTION", "LOAD", &source]);
        assert_fails(reply, "FUNCTION LOAD timeout");
    }
}

/// The scripts are short, so that many a kill arrives as one begins or ends.
#[test]
fn a_script_fails_exactly_when_its_killer_is_told_that_it_was_killed() {
    let server = Server::start(&["--shards", "2", "--spread", "always"]);
    let mut runner = server.client();
    let mut killer = server.client();
    let script = "return string.find(('x'):rep(ARGV[1]), '.-y')";
    let mut rng = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    wait_until("many scripts have been killed", || {
        for _ in 0..100 {
            runner.send(&["EVAL", script, "0", &rng.u32(..300).to_string()]);
            let was_killed = (0..3).any(|_| killer.run("SCRIPT KILL") == Value::ok());
            let reply = runner.read();
            assert_eq!(reply.is_error(), was_killed, "{reply:?}");
            kills += usize::from(was_killed);
        }
        kills >= 50
    });
}

#[test]
fn clients_come_and_go_between_busy_spells() {
    let server = start(&["--shards", "64", "--spread", "always"]);
    let script = "local start = os.clock() while os.clock() - start < 0.012 do end";
    std::thread::scope(|scope| {
        let runners = [(); 2].map(|()| {
            let mut runner = server.client();
            scope.spawn(move || (0..40).for_each(|_| _ = runner.call(&["EVAL", script, "0"])))
        });
        while !runners.iter().all(|runner| runner.is_finished()) {
            let mut visitors = [(); 8].map(|()| server.client());
            for key in ["a", "b", "c"] {
                visitors
                    .iter_mut()
                    .for_each(|job_poster| job_poster.send(&["INCR", key]));
            }
            visitors[0].read();
        }
    });
    wait_until("the server is free", || {
        server.client().run("PING") == Value::simple("PONG")
    });
}
