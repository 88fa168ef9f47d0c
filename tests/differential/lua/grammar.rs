//! The grammar of the generated programs. `@name` stands for any form of the rule with that name.
//!
//! No form shows an address, and none uses a table or a function as a key, since those differ between
//! two runs of Redis too. So does the order of a hash with long fields. The variables `n`, `s` and `t`
//! carry values from one step to the next.

use fastrand::Rng;

/// A rule's name, the forms that always end, and those that may nest. Forms are separated by `|`.
#[rustfmt::skip]
const RULES: &[(&str, &str, &str)] = &[
    ("small", "0|1|2|3|4|5|8|9|-1|-2|17", ""),
    ("index", "@small|@small|@small|1.9|-0.5|100|2^31|2^32+2|-2^31|9999999999|2^53|1e300|'2'", ""),
    ("number",
     "@small|@index|n|0.1|2.5|-3.7|1e14|1e15|99999999999999|123456789012345|1700000000000.25|2^63|-2^63|1e-7|255|0xff|(1/0)|(-1/0)",
     "(@number + @number)|(@number - @number)|(@number * @number)|(@number / @index)|(@number % @index)|(@small ^ @small)\
      |(- @number)|#@string|#@table|(@numeral + 0)|math.floor(@number)|math.ceil(@number)|math.fmod(@number, @index)\
      |math.max(@number, @numeral)|(math.modf(@number))|math.ldexp(@number, @index)|math.random(@index)|math.random(@index, @index)\
      |bit.tobit(@number)|bit.bnot(@number)|bit.bswap(@numeral)|bit.@bitwise(@number, @number)|bit.bxor(@number, @any, @number)\
      |table.maxn(@table)|select('#', @values)|struct.size(@layout)"),
    ("bitwise", "band|bor|bxor|lshift|rshift|arshift|rol|ror", ""),
    ("numeral",
     "'12'|'007'|' 0x1F '|'1e3'|'.5'|'5.'|'-0'|'1e'|'0b11'|'1_0'|'inf'|'1e999'|'999999999999999'|'12345678901234567890'|''|'z'", ""),
    ("word",
     "'a'|'b'|'c'|'id'|'name'|'user:1'|'err'|'x y'|''|'123e4567-e89b-12d3-a456-42661417400' .. @small\
      |('k'):rep(30 + @small)|('long'):rep(20) .. @small .. ('tail'):rep(9)", ""),
    ("string",
     r#"(@word)|(@numeral)|s|('a\0b')|('\200\255/"\\\t')|('(a(b)c) [x] 10%')|([[it's [[ raw]])|KEYS[1]|ARGV[3]"#,
     "(@string .. @string)|(@string .. @number)|tostring(@scalar)|@string:sub(@index, @index)|@string:sub(@index)|@string:upper()\
      |@string:reverse()|@string:rep(@small)|string.char(@small, 65)|(@string:gsub(@pattern, @replacement))\
      |(@string:gsub(@pattern, @replacement, @index))|string.format(@format, @scalar)|string.format(@format .. @format, @number, @any)\
      |table.concat(@table, @word)|table.concat(@table, ',', @small, @small)|type(@any)|bit.tohex(@number, @index)\
      |json.encode(@any)|json.encode(@table)|cmsgpack.pack(@table)|cmsgpack.pack(@values)|struct.pack(@layout, @number, @scalar, @string)\
      |redis.sha1hex(@scalar)|redis.call('ECHO', @scalar)"),
    ("piece", "a|l|o|.|%a|%d|%s|%w|%p|%z|%g|%W|[a-l]|[^%s]|[%]]|%b()|%f[%w]|(%w+)|(.-)|()|%1|*|+|-|?|^|$|(|[|%|\\0", ""),
    ("pattern", "'@piece'|'@piece@piece'|'@piece@piece@piece'", ""),
    ("replacement", "'-'|'%0%0'|'<%1>'|'%2'|'%'|'%%'|7|{l = 'L', hello = true, o = false}|string.upper|function(...) return select('#', ...) end", ""),
    ("format", "'%@flags@conversion'|'[%@flags@conversion]'", ""),
    ("flags", "|||5|-8|+|#|010|.0|.2|.14|.17|12.3| |100", ""),
    ("conversion", "d|d|i|u|c|x|X|o|e|f|g|g|G|s|s|q|a|%", ""),
    ("field", "b|B|h|H|i|I|i3|I8|l|T|f|d|s|c2|c0|x|<|>|!4|!| |y", ""),
    ("layout", "'@field'|'@field@field'|'@field@field@field'", ""),
    ("token", r#"{|}|[|]|:|,|"a"|"b\\u00e9"|"\\ud83d\\ude00"|"\\x"|1|-2.5e3|01|true|null|nul| |{"k":1,"j":[],"i":{}}|[1,null,3]"#, ""),
    ("scalar", "@number|@number|@string|@string|nil|true|false|cjson.null", ""),
    ("any", "@scalar|@scalar|@table|type",
     "(@any == @any)|(@scalar < @scalar)|(@any and @any or @any)|(not @any)|@table[@key]|(@values)|tonumber(@scalar)|tonumber(@numeral, @small * 4)"),
    ("key", "@word|@word|@word|@small|@small|@index|true", ""),
    ("item", "@scalar|@small|@small|@word|nil|[@key] = @scalar|[@word] = @small|[@word] = @small", "@table|[@word] = @table"),
    ("table", "t|ARGV|({})|({1, 2, 3, 4, 5})|({3, 1, 2, 9, 5, 4})|({'b', 'a', 'B', ''})",
     "({@item, @item})|({@item, @item, @item, @item})|({@item, @item, @item, @item, @item, @item, @item})|({@values})|pack(@values)\
      |json.decode(json.encode(@table))|cmsgpack.unpack(cmsgpack.pack(@table))|setmetatable({@item, @item}, @metatable)\
      |redis.pcall(@command)|redis.call('HGETALL', 'hash')|redis.call('MGET', 'k1', 'none', 'k1', @word, @word)"),
    ("metatable",
     "{__index = {a = 1, err = 'inherited'}}|{__index = function(_, key) return key end}|{__len = error}|{__metatable = 'hidden'}\
      |{__call = pack}|{__concat = function() return 'joined' end}|{__newindex = function() error('closed', 2) end}", ""),
    ("values", "@scalar|@scalar, @scalar|@small, nil, @small|nil, @word|...",
     "unpack(@table)|unpack(@table, @small, @small)|unpack(@table, @index, @index)|select(@small, @values)|next(@table)|next(@table, @key)\
      |@string:byte(@index, @index)|@string:find(@pattern)|@string:find(@word, @index, true)|@string:match(@pattern, @index)\
      |math.frexp(@number)|json.decode('@token')|json.decode('@token@token@token')|json.decode('[@token,@token]')\
      |cmsgpack.unpack(@string)|cmsgpack.unpack_limit(cmsgpack.pack(@values), @small, @small)|struct.unpack(@layout, @string, @small)\
      |pcall(error, @any)|pcall(error, @string, @small)|pcall(assert, @values)|xpcall(function() return @any end, pack)\
      |(function(...) return arg end)(@values)|(function(...) return select('#', unpack({...})) end)(@values)|@table(@values)\
      |coroutine.resume(coroutine.create(function(...) coroutine.yield(@values) end), @values)|getmetatable(@table)\
      |loadstring('return ' .. @numeral)|redis.error_reply(@scalar)|redis.status_reply(@scalar)|redis.call(@command)"),
    ("command",
     "'SET', 'k1', @scalar|'GET', 'k1'|'INCRBYFLOAT', 'k1', @small|'HSET', 'hash', 'f' .. @small, 1, 'g' .. @small, 2|'LPUSH', 'k1', 1\
      |'ZADD', 'scores', @number, @word|'ZRANGE', 'scores', 0, -1, 'WITHSCORES'|'NOSUCH'|'GET'", ""),
    ("statement",
     "n = @number|s = @string:sub(1, 200)|t = {@item, @item, @item}|t = {@values}|t[@key] = @scalar|t[@key] = nil|t[#t + 1] = @scalar\
      |for i = 1, @small + 9 do t[@word .. i] = i end|for i = @small, @small, -1 do t[i] = i end|for i = 1, 20, @small + 3 do t[i] = nil end\
      |table.insert(t, @scalar)|table.insert(t, @small, @scalar)|table.remove(t)|table.remove(t, @small)|table.sort(t)\
      |table.sort(t, function(a, b) return a >= b end)|ARGV[@small] = nil|redis.setresp(@small % 2 + 2)|redis.pcall(@command)\
      |json.encode_number_precision(@small)|json.encode_sparse_array(true)|json.decode_array_with_array_mt(true)\
      |json.encode_invalid_numbers('null')|global = 1|string.extra = 1", ""),
    ("step",
     "return @number|return @string|return @string|return @table|return @values|return @values|return @any\
      |@statement return t, n, s|@statement; @statement; @statement return t, json.encode(t), cmsgpack.pack(t)\
      |local u = @table u[@small] = nil u[@key] = 1 return u, unpack(u)\
      |local u = {} for a, b in @string:gmatch(@pattern) do u[#u + 1] = {a, b} end return u", ""),
    ("last", "@small|@number|@word|{@small, nil, 3}|{map = {[@word] = 1, [@word] = 2, [@word] = 3}}|{double = @small / 3}|{ok = @word}", ""),
    ("damage", "|(|)|{|}|[[|]]|[=[|'|\\|=|==|!=|&&|..|...|.|--[[|0x|1e|1LL|0b1| goto x |::x::| end | break | local |$|//", ""),
];

/// Past `depth`, only the forms that always end are chosen.
pub fn expand(text: &str, depth: usize, rng: &mut Rng) -> String {
    let mut pieces = text.split('@');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let name_len = piece.bytes().take_while(u8::is_ascii_lowercase).count();
        let (name, rest) = piece.split_at(name_len);
        let rule = RULES.iter().find(|rule| rule.0 == name);
        let &(_, ending, nesting) = rule.unwrap_or_else(|| panic!("no rule is called `{name}`"));
        let forms = match depth > 0 && !nesting.is_empty() && rng.u8(..5) < depth as u8 {
            true => nesting,
            false => ending,
        };
        let forms: Vec<_> = forms.split('|').collect();
        let form = forms[rng.usize(..forms.len())];
        let depth = depth.saturating_sub(usize::from(!nesting.is_empty()));
        expanded += &expand(form, depth, rng);
        expanded += rest;
    }
    expanded
}
