//! The forms of the log's lines, and what its first lines say.

use support::Server;

const AWKWARD: &str = r#"a "quoted" \ text"#;

fn log_of(args: &[&str]) -> (String, u32) {
    let server = Server::start(&[&["--enable-debug-command", "yes"], args].concat());
    server.client().call(&["DEBUG", "LOG", AWKWARD]);
    (server.log(), server.pid())
}

#[test]
fn a_line_has_the_form_that_shippers_of_redis_logs_parse() {
    let (log, pid) = log_of(&["--maxmemory", "1gb", "--appendonly", "yes"]);
    for line in log.lines() {
        let rest = line.strip_prefix(&format!("{pid}:M ")).unwrap();
        let (time, rest) = rest.split_at("04 Jan 2027 10:05:23.790".len());
        jiff::civil::DateTime::strptime("%d %b %Y %H:%M:%S%.3f", time).unwrap();
        assert!(rest.starts_with(" * ") || rest.starts_with(" # "), "{line}");
    }
    let opening: String = log.lines().take(5).collect();
    for fact in [
        "no configuration file",
        "of 127.0.0.1",
        r#"maxmemory "1073741824""#,
        r#"appendonly "yes""#,
    ] {
        assert!(opening.contains(fact), "{opening}");
    }
}

#[test]
fn every_line_in_json_is_an_object() {
    let (log, pid) = log_of(&["--log-format", "json", "--log-timestamp-format", "iso8601"]);
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let lines: Vec<_> = log.lines().map(parse).collect();
    let last = lines
        .iter()
        .rfind(|line| line["level"] == "warning")
        .unwrap();
    assert_eq!(
        (&last["pid"], &last["role"]),
        (&pid.into(), &"primary".into())
    );
    assert_eq!(
        last["message"],
        format!("DEBUG LOG: {}", AWKWARD.as_bytes().escape_ascii())
    );
    last["timestamp"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
}

#[test]
fn logfmt_quotes_the_message() {
    let (log, pid) = log_of(&[
        "--log-format",
        "logfmt",
        "--log-timestamp-format",
        "milliseconds",
    ]);
    let start = format!("pid={pid} role=primary timestamp=\"1");
    assert!(
        log.lines()
            .all(|line| line.starts_with(&start) && line.ends_with('"')),
        "{log}"
    );
}
