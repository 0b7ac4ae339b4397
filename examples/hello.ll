; Prints a greeting and the sum of the first ten squares:
;
;     limpid run examples/hello.ll

@format = private constant [41 x i8] c"Hello! The first %d squares sum to %ld.\0A\00"

declare i32 @printf(ptr, ...)

define internal i64 @sum_of_squares(i64 %count) {
entry:
  br label %loop

loop:
  %n = phi i64 [ 1, %entry ], [ %next, %loop ]
  %sum = phi i64 [ 0, %entry ], [ %total, %loop ]
  %square = mul i64 %n, %n
  %total = add i64 %sum, %square
  %next = add i64 %n, 1
  %more = icmp ule i64 %next, %count
  br i1 %more, label %loop, label %done

done:
  ret i64 %total
}

define i32 @main() {
  %sum = call i64 @sum_of_squares(i64 10)
  call i32 (ptr, ...) @printf(ptr @format, i32 10, i64 %sum)
  ret i32 0
}
