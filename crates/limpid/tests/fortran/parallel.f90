! OpenMP: loops, reductions, atomics, tasks and thread-private data.
program main
  implicit none
  integer :: i, hits, locked, squares(1000)
  integer, save :: mine
  integer(8) :: total
  real(8) :: largest, halves
  !$omp threadprivate(mine)
  total = 0; hits = 0; locked = 0; largest = 0; halves = 0; mine = 5
  !$omp parallel num_threads(3) copyin(mine)
  !$omp do reduction(+:total) reduction(max:largest) schedule(dynamic, 7)
  do i = 1, 1000
    squares(i) = i * i
    total = total + squares(i) * mine
    largest = max(largest, sin(real(i, 8)))
    !$omp atomic
    hits = hits + mod(i, 3)
    !$omp atomic
    halves = halves + 0.5d0
  end do
  !$omp critical
  locked = locked + 1
  !$omp end critical
  !$omp barrier
  !$omp single
  print *, fibonacci(12)
  !$omp end single
  !$omp end parallel
  !$omp simd
  do i = 1, 1000
    squares(i) = squares(i) / 3
  end do
  print '(4i12, 2f12.6)', total, hits, locked, sum(squares), largest, halves
contains
  recursive integer function fibonacci(n) result(number)
    integer, value :: n
    integer :: first, second
    number = n
    if (n < 2) return
    !$omp task shared(first)
    first = fibonacci(n - 1)
    !$omp end task
    second = fibonacci(n - 2)
    !$omp taskwait
    number = first + second
  end function
end program
