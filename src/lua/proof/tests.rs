use fastrand::Rng;

use super::*;
use crate::catalog::{KeyUse, Registry, Traits};
use crate::lua::{Clash, Host, Invocation, Loading, Program, Scripting, Setting};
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

const MEMORY_LIMIT: usize = 1 << 28;

/// Runs a program, and returns its reply too.
fn try_program(scripting: &Scripting, program: Program, proof: &Proof) -> (Trial, Vec<u8>) {
    let router = &Router::new(1, [0; 4]);
    let mut request = StoredRequests::default();
    let words = ["eval", "program", "3"].into_iter().chain(KEYS).chain(ARGV);
    words.for_each(|word| request.push(word.as_bytes()));
    let args = &Args::new(&request.bytes, &request.spans, router);
    let invocation = Invocation {
        args,
        keys: KEYS.len(),
        running: scripting.running_on(ShardId(0)),
        memory_limit: MEMORY_LIMIT,
        large_runs: None,
    };
    let mut host = Recorder {
        router,
        calls: 0,
        has_strayed: false,
    };
    let mut reply = Vec::new();
    let out = &mut Encoder::new(&mut reply, Protocol::Resp2);
    program.run(invocation, &mut host, out);
    let trial = Trial {
        effects: proof.confines(&args.slice(6..9), false),
        obstacle: proof.obstacle(false).cloned(),
        calls: host.calls,
        has_strayed: host.has_strayed,
    };
    (trial, reply)
}

fn try_script(scripting: &Scripting, source: &str) -> Trial {
    let setting = Setting {
        scripting,
        memory_limit: MEMORY_LIMIT,
        is_parallel: false,
    };
    scripting.with_runner(ShardId(0), |runner| {
        let sha = runner.load(source.as_bytes(), setting).expect(source);
        let prepared = runner.prepare(&sha, setting).unwrap().unwrap();
        let (script, program) = runner.program(prepared, scripting);
        try_program(scripting, program, script.proof()).0
    })
}

fn load_library(scripting: &Scripting, code: &str) {
    let loading = Loading {
        clash: Clash::Replace,
        memory_limit: MEMORY_LIMIT,
        command: None,
        is_restore: false,
    };
    let source = format!("#!lua name=library\n{code}");
    (scripting.change_libraries(|all| all.load(&[source], loading))).expect(code);
}

fn try_function(scripting: &Scripting, name: &str) -> (Trial, Vec<u8>) {
    let libraries = &mut scripting.programs().libraries;
    let (library, program) = libraries.program(name.as_bytes()).unwrap();
    try_program(scripting, program, &library.proof)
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

#[test]
fn libraries_that_keep_no_state_are_proven() {
    let scripting = Scripting::new(1);
    for code in [
        "redis.register_function('f', function(keys) redis.call('get', keys[1]) end)",
        "server.register_function{function_name = 'f', CALLBACK = function(keys) redis.call('del', unpack(keys)) end}",
        "local limits = {} limits.small = 1 + 1 local prefix = 'a' .. 'b'
         local function f(keys) local own = {} own[1] = limits.small redis.call('set', keys[1], prefix .. own[1]) end
         redis.register_function('f', f)",
        "local function make(name) return function(keys) local n = 0 local function g() n = n + 1 end g()
         redis.call(name, keys[1]) end end redis.register_function('f', make('incr'))",
    ] {
        load_library(&scripting, code);
        let (trial, _) = try_function(&scripting, "f");
        assert!(trial.effects.is_some(), "{code}: {:?}", trial.obstacle);
        assert!(trial.calls > 0 && !trial.has_strayed, "{code}");
    }
}

#[test]
fn libraries_that_keep_state_or_are_large_are_not_proven() {
    let scripting = Scripting::new(1);
    for code in [
        "local n = 0 local function f() n = n + 1 return n end",
        "local t = {} local function f() t[#t + 1] = 1 return #t end",
        "local t = {{}} local function f() table.insert(t[1], 1) return #t[1] end",
        "local t = {1, 2} local function f() return table.remove(t) end",
        "local function counter() local n = 0 return function() n = n + 1 return n end end local f = counter()",
        "local function new() return {n = 0} end local t = new() local function f() new() t.n = t.n + 1 return t.n end",
        "local letters = ('abc'):gmatch('.') local function f() return letters() end",
        "local t = {} local function f() local _, u = pcall(error, t) u[#u + 1] = 1 return #t end",
    ] {
        load_library(
            &scripting,
            &format!("{code} redis.register_function('f', f)"),
        );
        let (trial, first_reply) = try_function(&scripting, "f");
        assert_ne!(try_function(&scripting, "f").1, first_reply, "{code}");
        assert_eq!(trial.effects, None, "{code}");
    }
    let large = "local t = {} for i = 1, 500000 do t[i] = i end
        redis.register_function('f', function() return #t end)";
    load_library(&scripting, large);
    assert_eq!(try_function(&scripting, "f").0.effects, None);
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

const BUDGET: &[&str] = &["budget = budget - 1 if budget < 0 then return KEYS[1] end"];

#[rustfmt::skip]
fn forms(kind: u8) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        // Each call of a function spends some of the program's budget, so that recursion ends soon.
        b'B' => (BUDGET, BUDGET),
        b'v' => (&["a", "b", "c"], &["a", "b", "c"]),
        b'i' => (&["1", "2", "'x'"], &["1", "#KEYS - 1", "$v", "true"]),
        b'x' => (&["'other'", "ARGV[1]"], &["$v .. ''", "redis.call('get', KEYS[1])", "KEYS[1]:upper()"]),
        b's' => (&["$v", "$v", "KEYS[1]", "KEYS[2]", "KEYS[#KEYS]"], &[
            "$t[$i]", "$f($s)", "($s or $s)", "($s and $s)", "(select(2, $s, $s))", "assert($s)", "$x",
            "table.remove($t)", "(unpack($t))", "(select(2, pcall($f, $s)))", "(select(2, next($t)))",
        ]),
        b't' => (&["t", "u", "KEYS"], &["({$s, $s})", "({x = $s})", "({unpack($t)})", "({$t})[1]", "({[$s] = $s})"]),
        b'f' => (&["f", "g"], &[
            "(function(a) $B $S return $s end)", "(function(...) $B local b = ... return $s, ... end)", "(f and g)",
        ]),
        _ => (&["redis.pcall('get', $s);", "$v = $s;", "redis.call('del', $s, $s);", "do local _ = $t; _[$i] = $s end"], &[
            "$S $S", "$S $S", "do local $v = $s; $S end", "for _ = 1, 2 do $S $S end", "t = $t;", "u = $t;",
            "if $v == $s then $S else $S end", "for _, $v in ipairs({unpack($t)}) do $S end", "do local _ = $f($s) end",
            "for $v in pairs({[$s] = 1}) do $S end", "table.insert($t, $s);", "table.insert($t, 1, $s);",
            "g = function(c) $B $S return $s end;", "do local function f(b) $B return $s end $S end", "$v = $x;",
            "redis.call('exists', unpack($t));", "pcall(function() $S error($t) end);", "$v, $v = $s, $s;",
            "u = select(2, pcall(error, $t));", "repeat local $v = $s; f = function() return $v end $S until true",
            "while true do $S if $v then break end $S break end", "string.gsub($s, '.+', $f);",
        ]),
    }
}

/// `SHARDINE_PROOF_SEEDS` chooses how many programs are tried.
fn seeds() -> u64 {
    std::env::var("SHARDINE_PROOF_SEEDS").map_or(2000, |text| text.parse().unwrap())
}

#[test]
fn no_generated_script_that_is_proven_leaves_its_keys() {
    const PROGRAM: &str = "
        local budget, a, b, c = 100, KEYS[1], KEYS[2], KEYS[3]
        local t, u = {a, b}, {c}
        local function f(key) return key end
        local function g() return KEYS[1] end
        do $S $S $S end redis.call('get', $s)";
    let seeds = seeds();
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

#[test]
fn no_generated_library_that_is_proven_leaves_its_keys_or_keeps_state() {
    const LIBRARY: &str = "
        local c, u = 'one', {'two', 'three'}
        local function g() return c end
        redis.register_function('run', function(KEYS, ARGV)
            local budget, a, b = 100, KEYS[1], KEYS[2]
            local t = {a, b}
            local function f(key) return key end
            do $S $S end redis.call('get', $s)
        end)
        redis.register_function('state', function()
            local state = {tostring(c), tostring(g), tostring(u)}
            for key, value in pairs(u) do table.insert(state, tostring(key) .. tostring(value)) end
            return state
        end)";
    let seeds = seeds();
    let scripting = Scripting::new(1);
    let (mut proven, mut changed) = (0, 0);
    for seed in 0..seeds {
        let code = Author(Rng::with_seed(seed)).expand(LIBRARY, 4);
        load_library(&scripting, &code);
        let (_, before) = try_function(&scripting, "state");
        let (trial, _) = try_function(&scripting, "run");
        let has_changed = try_function(&scripting, "state").1 != before;
        let libraries = &scripting.programs().libraries;
        let is_stateless = libraries.iter().all(|it| it.proof.obstacle(true).is_none());
        assert!(
            !(is_stateless && has_changed || trial.effects.is_some() && trial.has_strayed),
            "seed {seed}: {code}"
        );
        proven += u64::from(trial.effects.is_some() && trial.calls > 0);
        changed += u64::from(has_changed);
    }
    assert!(
        proven > seeds / 10 && changed > seeds / 10,
        "{proven} were proven, and {changed} changed their state"
    );
}
