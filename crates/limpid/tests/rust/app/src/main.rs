use std::hint::black_box;

#[derive(Debug)]
enum Shape {
    Circle { radius: f64 },
    Path(Vec<(i8, u128)>),
}

struct Noisy(&'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn inspect(shape: &Shape, scale: Option<u32>) -> usize {
    let doubled = scale.map(|scale| scale * 2);
    let trace = std::backtrace::Backtrace::force_capture().to_string(); // break here
    println!("{shape:?} {doubled:?} {}", trace.contains("app::inspect") && trace.contains("app::main"));
    match shape {
        Shape::Circle { radius } => *radius as usize,
        Shape::Path(points) => points.len(),
    }
}

#[cfg(target_arch = "x86_64")]
mod assembly {
    std::arch::global_asm!(".globl add_three", "add_three: // a comment", "push rbx", "lea rax, [rdi + {}]", "pop rbx", "ret", const 3);

    unsafe extern "C" {
        safe fn add_three(number: u64) -> u64;
    }

    #[unsafe(naked)]
    extern "C" fn forward(number: u64) -> u64 {
        std::arch::naked_asm!("jmp {}", sym add_three)
    }

    pub fn add_seven(mut number: u64) -> u64 {
        static FOUR: u64 = 4;
        // SAFETY: it only reads `FOUR`.
        unsafe { std::arch::asm!("add {0}, qword ptr [rip + {1}]", "2: test {0:e}, {0:e}", inout(reg) number, sym FOUR) };
        forward(number)
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod assembly {
    pub fn add_seven(number: u64) -> u64 {
        number + 7
    }
}

thread_local!(static LOCAL: Noisy = const { Noisy("local") });

fn main() {
    let sizes = inspect(&Shape::Path(vec![(-1, 1 << 100)]), black_box(Some(21))) + inspect(&Shape::Circle { radius: 2.5 }, None);
    println!("{} {} {sizes} {}", env!("GREETING"), macros::count!(a b c), assembly::add_seven(black_box(10)));
    std::thread::spawn(|| LOCAL.with(|local| println!("{}", black_box([local.0; 2000])[1999]))).join().unwrap();
    if cfg!(panic = "unwind") {
        let outcome = std::panic::catch_unwind(|| (Noisy("in a panic"), helper::triangle(black_box(u32::MAX))).1);
        println!("{}", outcome.is_err());
    }
}
