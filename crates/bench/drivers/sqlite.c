/* A shop's database in memory: bulk loads, indexes, joins, aggregates, window functions, JSON, triggers and churn. */
#include "common.h"
#include "sqlite3.h"

enum { CUSTOMERS = 8000, PRODUCTS = 1500, ORDERS = 50000 };

static sqlite3 *database;
static uint64_t sum = CHECKSUM_START;

static sqlite3_stmt *prepare(const char *sql) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(database, sql, -1, &statement, NULL) != SQLITE_OK) fail(sql, sqlite3_errmsg(database));
    return statement;
}

static void drain(sqlite3_stmt *statement) {
    while (sqlite3_step(statement) == SQLITE_ROW) {
        for (int column = 0; column < sqlite3_column_count(statement); column++) {
            const unsigned char *text = sqlite3_column_text(statement, column);
            sum = checksum(sum, text, (size_t)sqlite3_column_bytes(statement, column)) + 1;
        }
    }
    if (sqlite3_reset(statement) != SQLITE_OK) fail(sqlite3_sql(statement), sqlite3_errmsg(database));
}

static void execute(const char *sql) {
    sqlite3_stmt *statement = prepare(sql);
    drain(statement);
    sqlite3_finalize(statement);
}

static void report(const char *phase) {
    printf("%-10s %016llx %d\n", phase, (unsigned long long)sum, sqlite3_total_changes(database));
}

static void bind_words(sqlite3_stmt *statement, int parameter, uint32_t count) {
    char text[256];
    size_t length = random_word(text);
    while (--count != 0) {
        text[length++] = ' ';
        length += random_word(text + length);
    }
    sqlite3_bind_text(statement, parameter, text, (int)length, SQLITE_TRANSIENT);
}

static void load(void) {
    execute("CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, city TEXT, balance REAL)");
    execute("CREATE TABLE product(id INTEGER PRIMARY KEY, title TEXT, price INTEGER CHECK (price > 0), tags TEXT)");
    execute("CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customer,"
            " product INTEGER REFERENCES product, quantity INTEGER, day TEXT, note TEXT)");
    execute("CREATE INDEX sale_customer ON sale(customer, day)");
    execute("PRAGMA foreign_keys = ON");
    execute("BEGIN");
    sqlite3_stmt *insert = prepare("INSERT INTO customer(name, city, balance) VALUES (?, ?, ?)");
    for (int i = 0; i < CUSTOMERS; i++) {
        bind_words(insert, 1, 2);
        bind_words(insert, 2, 1);
        sqlite3_bind_double(insert, 3, random_below(1000000) / 64.0);
        drain(insert);
    }
    sqlite3_finalize(insert);
    insert = prepare("INSERT INTO product(title, price, tags)"
                     " VALUES (?1, ?2, json_object('size', ?2 % 7, 'labels', json_array(?3, ?4, ?1)))");
    for (int i = 0; i < PRODUCTS; i++) {
        bind_words(insert, 1, 3);
        sqlite3_bind_int(insert, 2, 1 + (int)random_below(9999));
        bind_words(insert, 3, 1);
        bind_words(insert, 4, 1);
        drain(insert);
    }
    sqlite3_finalize(insert);
    insert = prepare("INSERT INTO sale(customer, product, quantity, day, note)"
                     " VALUES (?, ?, ?, date(2459000.5 + ?), ?)");
    for (int i = 0; i < ORDERS; i++) {
        sqlite3_bind_int(insert, 1, 1 + (int)random_below(CUSTOMERS));
        sqlite3_bind_int(insert, 2, 1 + (int)random_below(PRODUCTS));
        sqlite3_bind_int(insert, 3, 1 + (int)random_below(20));
        sqlite3_bind_int(insert, 4, (int)random_below(1000));
        bind_words(insert, 5, 1 + random_below(12));
        drain(insert);
    }
    sqlite3_finalize(insert);
    execute("COMMIT");
    execute("CREATE INDEX sale_product ON sale(product)");
    execute("CREATE INDEX customer_name ON customer(name)");
    execute("ANALYZE");
}

static void analyze(void) {
    execute("SELECT city, count(*), sum(quantity * price), avg(balance) FROM sale"
            " JOIN customer ON customer.id = customer JOIN product ON product.id = product"
            " GROUP BY city HAVING count(*) > 3 ORDER BY 3 DESC, 1");
    execute("SELECT strftime('%Y-%m', day) AS month, count(DISTINCT customer), max(note) FROM sale GROUP BY month");
    execute("SELECT id, sum(quantity) OVER recent, rank() OVER (PARTITION BY product ORDER BY quantity) FROM sale"
            " WHERE id % 2 = 0 WINDOW recent AS (PARTITION BY customer ORDER BY day, id ROWS 3 PRECEDING) ORDER BY id");
    execute("SELECT count(*) FROM sale WHERE note LIKE '%an%er%' OR note GLOB '*[st]i?n *'");
    execute("SELECT upper(substr(note, 3, 9)), replace(note, 'th', 'TH'), printf('%08.3f', quantity / 7.0)"
            " FROM sale ORDER BY note, id");
    execute("SELECT name FROM customer WHERE NOT EXISTS (SELECT 1 FROM sale WHERE customer = customer.id"
            " AND quantity > 17) EXCEPT SELECT name FROM customer WHERE balance < 100 ORDER BY 1");
    execute("SELECT value, count(*), sum(tags ->> '$.size') FROM product, json_each(tags, '$.labels')"
            " GROUP BY value ORDER BY value");
    execute("WITH RECURSIVE collatz(start, n, steps) AS (SELECT id, id, 0 FROM product UNION ALL"
            " SELECT start, iif(n % 2, 3 * n + 1, n / 2), steps + 1 FROM collatz WHERE n > 1)"
            " SELECT start, max(steps), max(n) FROM collatz GROUP BY start");
}

/* Each statement is new text, so the parser and the planner do much of the work. */
static void look_up(void) {
    for (int i = 0; i < 10000; i++) {
        uint32_t customer = random_below(CUSTOMERS), limit = 1 + random_below(5);
        char *sql = sqlite3_mprintf("SELECT name, title, CASE WHEN quantity > %d THEN 'bulk' ELSE day END FROM sale"
                                    " JOIN customer c ON c.id = customer LEFT JOIN product p ON p.id = product"
                                    " WHERE customer IN (%u, %u) ORDER BY day, sale.id LIMIT %u",
                                    i % 20, customer, customer / 2, limit);
        execute(sql);
        sqlite3_free(sql);
    }
}

static void churn(void) {
    execute("CREATE TABLE sold(product INTEGER PRIMARY KEY, change INTEGER) WITHOUT ROWID");
    execute("CREATE TRIGGER track AFTER UPDATE OF quantity ON sale BEGIN"
            " INSERT INTO sold VALUES (new.product, new.quantity - old.quantity)"
            " ON CONFLICT DO UPDATE SET change = change + excluded.change; END");
    execute("UPDATE sale SET quantity = quantity * 2, note = note || ' again' WHERE id % 3 = 0");
    execute("SAVEPOINT attempt");
    execute("DELETE FROM sale WHERE day < '2021-09-01'");
    execute("ROLLBACK TO attempt");
    execute("RELEASE attempt");
    execute("DELETE FROM sale WHERE customer % 4 = 1 RETURNING id");
    execute("VACUUM");
    execute("SELECT * FROM sold");
    execute("PRAGMA integrity_check");
}

int main(void) {
    if (sqlite3_open(":memory:", &database) != SQLITE_OK) fail("open", sqlite3_errmsg(database));
    execute("PRAGMA temp_store = MEMORY");
    load();
    report("load");
    analyze();
    report("analyze");
    look_up();
    report("look up");
    churn();
    report("churn");
    return sqlite3_close(database);
}
