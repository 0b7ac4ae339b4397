//! The drivers under the tools that build real projects, and with the hardening flags that distributions pass.

use crate::sandbox::Sandbox;

/// Debian's and Ubuntu's defaults for x86-64, less the one flag that is for it alone.
const HARDENING: &str = "-g -O2 -fstack-protector-strong -fstack-clash-protection -D_FORTIFY_SOURCE=2 -Wformat \
    -Werror=format-security -ffile-prefix-map=$PWD=. -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

fn project() -> Sandbox {
    let sandbox = Sandbox::with_files(&[]);
    sandbox.succeed(&format!("cp '{}'/tests/project/* .", env!("CARGO_MANIFEST_DIR")));
    sandbox
}

/// Runs `build`, which must leave a program in `main` whose code is limpid's. Returns what it printed.
fn build_answer(sandbox: &Sandbox, build: &str, main: &str) -> String {
    let log = sandbox.succeed(&format!(
        "export CC=limpidcc CXX=limpidcxx CFLAGS=\"{HARDENING}\"; export CXXFLAGS=\"$CFLAGS\"; {build}"
    ));
    assert_eq!(sandbox.succeed(main), "42\n");
    assert!(sandbox.succeed(&format!("readelf -p .comment {main}")).contains("limpid"));
    log
}

#[test]
fn cmake() {
    let options = "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -DCMAKE_C_USE_RESPONSE_FILE_FOR_OBJECTS=ON";
    let log = build_answer(&project(), &format!("cmake -B out {options} && cmake --build out -j2"), "out/main");
    assert!(log.contains("The CXX compiler identification is Clang 22"), "{log}");
}

#[test]
fn meson() {
    build_answer(&project(), "meson setup out -Db_lto=true && meson compile -C out", "out/main");
}

#[test]
fn autoconf() {
    let log = build_answer(&project(), "autoconf && ./configure && make -j2", "./main");
    for answer in ["for printf... yes", "for no_such_function... no", "size of long... 8"] {
        assert!(log.contains(answer), "{log}");
    }
}

#[test]
fn the_cc_crate() {
    let (sandbox, triple) = (project(), format!("{}-unknown-linux-gnu", std::env::consts::ARCH));
    for (driver, source) in [(crate::sandbox::LIMPIDCC, "add.c"), (env!("CARGO_BIN_EXE_limpidcxx"), "parse.cpp")] {
        let mut build = cc::Build::new();
        build.compiler(driver).cpp(source != "add.c").target(&triple).host(&triple).opt_level(2).debug(true);
        build.cargo_metadata(false).out_dir(sandbox.path("")).file(sandbox.path(source)).compile(&source[..3]);
        assert!(build.get_compiler().is_like_clang());
    }
    build_answer(&sandbox, "$CXX -x c main.c -x none libadd.a libpar.a -o main", "./main");
}

#[test]
fn fortran_modules_compile_one_by_one() {
    let build =
        "mkdir m && limpidfc -O2 -c numbers.f90 -J m && limpidfc -flto -c -Im triple.f90 && limpidfc *.o -o main";
    build_answer(&project(), build, "./main");
}

#[test]
fn ccache_finds_objects_from_another_directory() {
    let sandbox = project();
    let compile = "ccache $CC -g -O2 -fdebug-prefix-map=$PWD=. -c main.c -o main.o";
    let build = format!(
        "export CCACHE_DIR=$PWD/cache; mkdir other && cp main.c common.h other && {compile} && (cd other && {compile}) \
         && $CXX other/main.o parse.cpp -x c add.c -o main && ccache --print-stats"
    );
    assert!(build_answer(&sandbox, &build, "./main").contains("direct_cache_hit\t1"));
}

#[test]
fn distcc_compiles_on_a_server() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = format!(
        "mkdir -m 777 tools && cp \"$(command -v limpidcc)\" tools && chmod 755 . && echo $PWD/tools/limpidcc > allowed; \
         DISTCC_CMDLIST=$PWD/allowed distccd --daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1 --port {port} \
         --jobs 1 --verbose --log-stderr 2> log & server=$!; trap 'kill $server' EXIT; \
         for attempt in $(seq 100); do grep -q listening log || sleep 0.1; done"
    );
    let client = format!("DISTCC_DIR=$PWD DISTCC_FALLBACK=0 DISTCC_HOSTS=127.0.0.1:{port} distcc $PWD/tools/limpidcc");
    let build = format!("{server}; {client} -O2 -c main.c -o main.o && $CXX main.o parse.cpp -x c add.c -o main");
    build_answer(&project(), &build, "./main");
}

#[test]
fn objects_are_the_same_in_any_directory_and_on_any_number_of_threads() {
    let sandbox = Sandbox::with_files(&[("library.cpp", include_str!("../cpp/library.cpp"))]);
    let compile = "limpidcxx -g -O2 -ffile-prefix-map=$PWD=. -c $PWD/library.cpp";
    sandbox.succeed(&format!(
        "mkdir b && cp *.cpp b && {compile} && cd b && taskset -c 0 {compile} && cmp library.o ../library.o"
    ));
}

const OVERFLOW: &str = "#include <string.h>\nvolatile char sink;\n\
    __attribute__((noinline)) void fill(char *to, int count) { while (count--) to[count] = 'x'; }\n\
    int main(int count, char **words) { char small[8];\n\
    if (count > 1) strcpy(small, words[1]); else fill(small, 40);\nsink = small[2]; }";

#[test]
fn the_stack_protector_and_fortification_stop_an_overflow() {
    let sandbox = Sandbox::with_files(&[("overflow.c", OVERFLOW)]);
    sandbox.succeed(&format!("limpidcc {HARDENING} overflow.c"));
    for (line, message) in [("./a.out", "stack smashing detected"), ("./a.out 0123456789", "buffer overflow detected")]
    {
        assert!(String::from_utf8_lossy(&sandbox.run(line).stderr).contains(message), "{line}");
    }
    let directory = sandbox.path("").to_string_lossy().trim_end_matches('/').to_owned();
    assert!(!sandbox.read("a.out").contains(&directory));
}

#[test]
fn a_large_frame_cannot_step_over_the_guard_page() {
    // The thread's stack is the upper half of one mapping, above one page that faults.
    let program = "#include <pthread.h>\n#include <sys/mman.h>\nchar *volatile kept;\n\
        void *work(void *_) { char large[SIZE]; kept = large; *kept = 1; return 0; }\nvolatile int size = 1500000;\n\
        int main(void) { char *all = mmap(0, 2 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); pthread_attr_t at; pthread_t t;\n\
        mprotect(all + (1 << 20) - 4096, 4096, 0); pthread_attr_init(&at); pthread_attr_setstack(&at, all + (1 << 20), 1 << 20);\n\
        pthread_create(&t, &at, work, 0); return pthread_join(t, 0); }";
    let sandbox = Sandbox::with_files(&[("clash.c", &format!("extern volatile int size;\n{program}"))]);
    for size in ["1500000", "size"] {
        let status = |flag| sandbox.succeed(&format!("limpidcc -O2 -DSIZE={size} {flag} clash.c && ./a.out; echo $?"));
        assert_eq!([status(""), status("-fstack-clash-protection")], ["0\n", "139\n"], "{size}");
    }
}

const BRANCHES: &str = "#include <setjmp.h>\njmp_buf again; int (*volatile next)(int);\n\
    int leaf(int n) { longjmp(again, n); }\nint forward(int n) { return next(n + 1); }\n\
    int choose(int n) { switch (n) { case 0: return next(3) * 2; case 1: return 7 / n; case 2: return next(n) - 4;\n\
    case 3: return next(5) ^ 1; case 4: next = leaf; return forward(n) + 1; } return 0; }\n\
    int main(int count, char **_) { int (*volatile first)(int) = choose; int got = setjmp(again); return got ? got - 5 : first(count + 3); }";

#[test]
fn control_flow_protection_marks_entries_and_the_object() {
    let sandbox = Sandbox::with_files(&[("branches.c", BRANCHES)]);
    let answer = sandbox.succeed(
        "limpidcc --target=x86_64-linux-gnu -O2 -fcf-protection -c branches.c && readelf -n branches.o \
         && llvm-objdump-22 -d --no-show-raw-insn --no-leading-addr branches.o | tr -d ' \\t'",
    );
    assert!(answer.contains("IBT, SHSTK") && answer.contains("<forward>:\nendbr64"), "{answer}");
}

#[test]
fn branch_protection_holds_where_it_is_enforced() {
    let sandbox =
        Sandbox::with_files(&[("branches.c", BRANCHES), ("language.cpp", include_str!("../cpp/language.cpp"))]);
    let (target, run) =
        ("--target=aarch64-linux-gnu -O2", "qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu");
    // Without the C library's start files, which lack the marks, the loader guards the library's pages.
    let library =
        format!("limpidcc {target} -mbranch-protection=standard -Dmain=start -fPIC -shared -nostartfiles branches.c");
    std::fs::write(sandbox.path("main.c"), "int start(int, char **); int main(void) { return start(1, 0); }").unwrap();
    let notes = sandbox.succeed(&format!(
        "{library} -o libb.so && limpidcc {target} main.c ./libb.so && {run} ./a.out && readelf -n libb.so"
    ));
    assert!(notes.contains("BTI, PAC"), "{notes}");

    // Exceptions unwind through signed frames.
    let build = |compiler: &str| {
        let compile = format!("{compiler} {target} -std=c++20 -w -mbranch-protection=standard");
        sandbox.succeed(&format!(
            "{compile} -DSECOND_HALF -c language.cpp -o second.o && {compile} language.cpp second.o && {run} ./a.out"
        ))
    };
    assert_eq!(build("clang++-22 -O0"), build("limpidcxx"));

    let forged = "int main(void) { ((void *volatile *)__builtin_frame_address(0))[1] = __builtin_return_address(0); }";
    std::fs::write(sandbox.path("forged.c"), forged).unwrap();
    let ends_well = |flag| {
        sandbox
            .run(format!("ulimit -c 0; limpidcc {target} {flag} forged.c && {run} ./a.out && {run} ./a.out"))
            .status
            .success()
    };
    assert!(ends_well("") && !ends_well("-mbranch-protection=pac-ret"));
}
