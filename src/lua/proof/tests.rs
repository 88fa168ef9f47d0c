use fastrand::Rng;

use super::*;
use crate::catalog::{KeyUse, Registry, Traits};
use crate::lua::{Host, Invocation, Scripting, Setting};
use crate::resp::{Encoder, Error, Protocol, StoredRequests};
use crate::store::keyspace::{Destinations, Router, ShardId};

const KEYS: [&str; 3] = ["key1", "key2", "key3"];
const ARGV: [&str; 3] = ["arg1", "del", "dbsize"];

/// Runs no command, and notes whether any would have needed more than the shards of [`KEYS`].
struct Recorder<'a> {
    router: &'a Router,
    calls: usize,
    has_strayed: bool,
}

impl Host for Recorder<'_> {
    fn call(&mut self, request: &StoredRequests, _: Protocol, reply: &mut Vec<u8>) {
        let args = Args::new(&request.bytes, &request.spans, self.router);
        let found = Registry::served().identify(&args);
        if let Some(command) = found.ok().filter(|command| command.accepts(args.len())) {
            self.calls += 1;
            self.has_strayed |= !command.has(Traits::CONFINED);
            command.for_each_key(&args, |at, usage| {
                let is_declared = KEYS.iter().any(|key| args.is(at, key));
                self.has_strayed |= !is_declared && !usage.contains(KeyUse::NOT_KEY);
            });
        }
        reply.extend(b"$5\r\nreply\r\n");
    }

    fn may_call(&mut self, _: &StoredRequests) -> Result<bool, Error> {
        Ok(true)
    }

    fn set_destinations(&mut self, _: Destinations) {}

    fn random_seed(&mut self) -> u32 {
        0
    }
}

struct Trial {
    effects: Option<Effects>,
    obstacle: Option<Obstacle>,
    calls: usize,
    has_strayed: bool,
}

/// Proves and runs a script.
fn try_script(scripting: &Scripting, source: &str) -> Trial {
    let router = &Router::new(1, [0; 4]);
    let mut request = StoredRequests::default();
    let words = ["eval", source, "3"].into_iter().chain(KEYS).chain(ARGV);
    words.for_each(|word| request.push(word.as_bytes()));
    let args = &Args::new(&request.bytes, &request.spans, router);
    let setting = Setting {
        scripting,
        memory_limit: 1 << 28,
        is_parallel: false,
    };
    scripting.with_runner(ShardId(0), |runner| {
        let sha = runner.load(source.as_bytes(), setting).expect(source);
        let prepared = runner.prepare(&sha, setting).unwrap().unwrap();
        let (script, program) = runner.program(prepared, scripting);
        let invocation = Invocation {
            args,
            keys: KEYS.len(),
            running: scripting.running_on(ShardId(0)),
            memory_limit: setting.memory_limit,
            large_runs: None,
        };
        let mut host = Recorder {
            router,
            calls: 0,
            has_strayed: false,
        };
        program.run(
            invocation,
            &mut host,
            &mut Encoder::new(&mut Vec::new(), Protocol::Resp2),
        );
        Trial {
            effects: script.proof().confines(&args.slice(6..9), false),
            obstacle: script.proof().obstacle(false).cloned(),
            calls: host.calls,
            has_strayed: host.has_strayed,
        }
    })
}

#[test]
fn the_ways_that_people_pass_their_keys_are_proven() {
    let scripting = Scripting::new(1);
    for source in [
        "if redis.call('get', KEYS[1]) ~= ARGV[1] then return redis.pcall('DEL', KEYS[1]) end",
        "local ttl, key = tonumber(ARGV[1]), KEYS[2] return server.call('set', key, ARGV[1] .. 'x')",
        "for i = 1, #KEYS do redis.call('incr', KEYS[i]) end",
        "for i, key in ipairs(KEYS) do redis.call('set', key, ARGV[i]) end",
        "return redis.call('del', unpack(KEYS))",
        "return redis.call('hset', KEYS[1], unpack(ARGV))",
        "return redis.call('mset', KEYS[1], ARGV[1], KEYS[2], 'x')",
        "return redis.call('zunionstore', KEYS[1], 2, KEYS[2], KEYS[3], 'weights', 1, 2)",
        "local call = redis.call local function get(key) return call('get', key) end return get(KEYS[1])",
        "local n = tonumber(ARGV[1]) local key = KEYS[1] local function f() return redis.call('get', key) end f()",
        "local function run(name, ...) return redis.call(name, ...) end run('get', KEYS[1]) run('set', KEYS[2], 1)",
        "local function walk(i) if KEYS[i] then redis.call('del', KEYS[i]) walk(i + 1) end end walk(1)",
        "local lock = {key = KEYS[1], token = ARGV[1]} function lock:free() redis.call('del', self.key) end lock:free()",
        "local some = {} for _, key in pairs(KEYS) do table.insert(some, key) end redis.call('del', unpack(some))",
        "local seen = {} seen[KEYS[1]] = true for key in pairs(seen) do redis.call('del', key) end",
        "redis.call('del', table.remove(KEYS, 1))",
        "local ok, value = pcall(redis.call, 'get', KEYS[1]) return cjson.encode({value:upper(), math.pi})",
        "redis.call(ARGV[1] == 'x' and 'lpush' or 'rpush', KEYS[1], redis.call('time'))",
        "redis.call('publish', 'channel:' .. ARGV[1], 1) redis.call('object', 'encoding', KEYS[1])",
        "redis.call(ARGV[2], KEYS[1])",
    ] {
        let trial = try_script(&scripting, source);
        assert!(trial.effects.is_some(), "{source}: {:?}", trial.obstacle);
        assert!(trial.calls > 0 && !trial.has_strayed, "{source}");
    }
}

#[test]
fn scripts_that_leave_their_keys_are_not_proven() {
    let scripting = Scripting::new(1);
    for source in [
        "redis.call('get', 'other')",
        "redis.call('get', ARGV[1])",
        "redis.call('get', KEYS[1] .. ':lock')",
        "redis.call('get', KEYS[4] or 'other')",
        "redis.call('get', redis.call('get', KEYS[1]))",
        "redis.call('mset', KEYS[1], 1, 2, KEYS[2])",
        "redis.call('mset', KEYS[1], unpack(ARGV))",
        "redis.call('zunion', #ARGV - 1, KEYS[1], 'other')",
        "redis.call('sort', KEYS[1], 'by', 'other:*')",
        "redis.call('georadius', KEYS[1], 0, 0, 1, 'km', 'store', 'other')",
        "redis.call('keys', '*')",
        "redis.call(ARGV[3])",
        "ARGV[2] = 'keys' redis.call(ARGV[2], KEYS[1])",
        "table.remove(ARGV, 1) redis.call(ARGV[2])",
        "KEYS[1] = 'other' redis.call('get', KEYS[1])",
        "local alias = {KEYS} table.insert(alias[1], 1, 'other') redis.call('get', KEYS[1])",
        "local _, alias = pcall(error, KEYS) alias[1] = 'other' redis.call('get', KEYS[1])",
        "local box = cjson.decode('[]') box[1] = KEYS box[1][1] = 'other' redis.call('get', KEYS[1])",
        "local key = KEYS[1] local function change() key = 'other' end change() redis.call('get', key)",
        "local key = KEYS[1] local function get() redis.call('get', key) end key = 'other' get()",
        "local key = KEYS[1] for _ = 1, 2 do redis.call('get', key) key = 'other' end",
        "string.gsub('other', '.+', function(key) redis.call('get', key) end)",
        "('dbsize'):gsub('.+', redis.call)",
        "table.sort({'a', 'b'}, function(key) redis.call('get', key) end)",
        "table.foreach({get = 'other'}, redis.call)",
        "redis.call('get', setmetatable({}, {__index = function() return 'other' end})[1])",
        "local t = {[true] = 'other'} redis.call('get', t[1 == 1])",
        "redis.call('get', (select('#', KEYS[1])))",
        "for name, call in pairs(redis) do if name == 'call' then call('dbsize') end end",
        "_G.redis.call('dbsize')",
        "loadstring('redis.call(\"dbsize\")')()",
        "coroutine.wrap(function() redis.call('dbsize') end)()",
        "local function f(...) redis.call('get', arg[1]) end f('other')",
    ] {
        let trial = try_script(&scripting, &format!("do {source} end"));
        assert!(trial.has_strayed, "{source} should leave its keys");
        assert_eq!(trial.effects, None, "{source}");
    }
}

#[test]
fn a_proof_says_what_a_script_may_do_or_which_line_is_in_its_way() {
    let trial = |source| try_script(&Scripting::new(1), source);
    let effects = |writes, uses_channels| {
        Some(Effects {
            writes,
            uses_channels,
        })
    };
    assert_eq!(
        trial("redis.call('get', KEYS[1])").effects,
        effects(false, false)
    );
    assert_eq!(
        trial("redis.call(ARGV[2], KEYS[1])").effects,
        effects(true, false)
    );
    assert_eq!(
        trial("redis.call('publish', 1, 1)").effects,
        effects(true, true)
    );
    let cause = "it gives GET a key that may not be an element of KEYS".into();
    let obstacle = trial("local key = 'a'\n\nreturn redis.call('get', key)").obstacle;
    assert_eq!(obstacle, Some(Obstacle { line: 3, cause }));
}

/// Writes programs over three strings, two tables and two functions, which mostly pass elements of KEYS around.
struct Author(Rng);

impl Author {
    /// Each `$` and the letter after it is replaced by a random piece of that kind.
    fn expand(&mut self, template: &str, depth: usize) -> String {
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (simple, nested) = forms(piece.as_bytes()[0]);
            let forms = if depth == 0 || self.0.bool() {
                simple
            } else {
                nested
            };
            let form = forms[self.0.usize(..forms.len())];
            text += &self.expand(form, depth.saturating_sub(1));
            text += &piece[1..];
        }
        text
    }
}

#[rustfmt::skip]
fn forms(kind: u8) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        b'v' => (&["a", "b", "c"], &["a", "b", "c"]),
        b'i' => (&["1", "2", "'x'"], &["1", "#KEYS - 1", "$v", "true"]),
        b'x' => (&["'other'", "ARGV[1]"], &["$v .. ''", "redis.call('get', KEYS[1])", "KEYS[1]:upper()"]),
        b's' => (&["$v", "$v", "KEYS[1]", "KEYS[2]", "KEYS[#KEYS]"], &[
            "$t[$i]", "$f($s)", "($s or $s)", "($s and $s)", "(select(2, $s, $s))", "assert($s)", "$x",
            "table.remove($t)", "(unpack($t))", "(select(2, pcall($f, $s)))", "(select(2, next($t)))",
        ]),
        b't' => (&["t", "u", "KEYS"], &["({$s, $s})", "({x = $s})", "({unpack($t)})", "({$t})[1]", "({[$s] = $s})"]),
        b'f' => (&["f", "g"], &[
            "(function(a) $S return $s end)", "(function(...) local b = ... return $s, ... end)", "(f and g)",
        ]),
        _ => (&["redis.pcall('get', $s);", "$v = $s;", "redis.call('del', $s, $s);", "do local _ = $t; _[$i] = $s end"], &[
            "$S $S", "$S $S", "do local $v = $s; $S end", "for _ = 1, 2 do $S $S end", "t = $t;", "u = $t;",
            "if $v == $s then $S else $S end", "for _, $v in ipairs({unpack($t)}) do $S end", "do local _ = $f($s) end",
            "for $v in pairs({[$s] = 1}) do $S end", "table.insert($t, $s);", "table.insert($t, 1, $s);",
            "g = function(c) $S return $s end;", "do local function f(b) return $s end $S end", "$v = $x;",
            "redis.call('exists', unpack($t));", "pcall(function() $S error($t) end);", "$v, $v = $s, $s;",
            "u = select(2, pcall(error, $t));", "repeat local $v = $s; f = function() return $v end $S until true",
            "while true do $S if $v then break end $S break end", "string.gsub($s, '.+', $f);",
        ]),
    }
}

/// `SHARDINE_PROOF_SEEDS` chooses how many programs are tried.
#[test]
fn no_generated_script_that_is_proven_leaves_its_keys() {
    const PROGRAM: &str = "
        local a, b, c = KEYS[1], KEYS[2], KEYS[3]
        local t, u = {a, b}, {c}
        local function f(key) return key end
        local function g() return KEYS[1] end
        do $S $S $S end redis.call('get', $s)";
    let seeds = std::env::var("SHARDINE_PROOF_SEEDS").map_or(2000, |text| text.parse().unwrap());
    let scripting = Scripting::new(1);
    let (mut proven, mut strayed) = (0, 0);
    for seed in 0..seeds {
        let source = Author(Rng::with_seed(seed)).expand(PROGRAM, 4);
        let trial = try_script(&scripting, &source);
        assert!(
            trial.effects.is_none() || !trial.has_strayed,
            "seed {seed}: {source}"
        );
        proven += u64::from(trial.effects.is_some() && trial.calls > 0);
        strayed += u64::from(trial.has_strayed);
        if seed % 1000 == 0 {
            scripting.take_scripts();
        }
    }
    assert!(
        proven > seeds / 4 && strayed > seeds / 20,
        "{proven} were proven, and {strayed} strayed"
    );
}
