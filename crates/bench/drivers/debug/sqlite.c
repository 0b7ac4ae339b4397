/* A short session that goes through much of the parser, the planner and the storage. */
#include "sqlite3.h"

const int probe_interval = 23;

int main(void) {
    sqlite3 *database;
    sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0);
    sqlite3_open(":memory:", &database);
    return sqlite3_exec(
        database,
        "pragma temp_store = memory;"
        "create table t(a integer primary key, b text, c real);"
        "create index i on t(b);"
        "create table u(x references t, y unique check(y > 0));"
        "create view v as select a, b, y from t join u on x = a;"
        "create trigger g after insert on t when new.a % 3 = 0 begin insert into u values(new.a, new.a * 2); end;"
        "with recursive n(k) as (select 1 union all select k + 1 from n where k < 120)"
        "  insert into t select k, printf('%d-%s', k * 7919 % 101, hex(k)), k / 3.0 from n;"
        "select b, count(*), sum(c), group_concat(a) from t where a in (select x from u) or b like '1%'"
        "  group by b having count(*) > 0 order by 3 desc limit 10;"
        "update t set b = upper(b) || 'x' where a between 5 and 30;"
        "select * from v where y > 10 order by b;"
        "select a, sum(c) over (order by a rows 2 preceding) from t where a < 20;"
        "delete from t where a % 7 = 0;"
        "alter table u rename column y to z;"
        "select json_extract(json_object('a', a, 'b', b), '$.b') from t limit 9;"
        "analyze;"
        "select a from t except select x from u;",
        0, 0, 0);
}
