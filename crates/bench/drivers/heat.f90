! Solves Poisson's equation by multigrid and by conjugate gradients, in array syntax on allocatable grids.
module poisson
  implicit none
  integer, parameter :: dp = kind(1d0)
contains
  subroutine relax(u, f, h, sweeps)
    real(dp), intent(inout) :: u(0:, 0:)
    real(dp), intent(in) :: f(0:, 0:), h
    integer, intent(in) :: sweeps
    integer :: i, j, colour, n
    n = ubound(u, 1)
    do colour = 1, 2 * sweeps
      do j = 1, n - 1
        do i = 1 + mod(j + colour, 2), n - 1, 2
          u(i, j) = 0.25_dp * (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) + h * h * f(i, j))
        end do
      end do
    end do
  end subroutine

  pure function laplacian(u, h) result(l)
    real(dp), intent(in) :: u(0:, 0:), h
    real(dp) :: l(0:ubound(u, 1), 0:ubound(u, 2))
    integer :: n
    n = ubound(u, 1)
    l = 0
    l(1:n-1, 1:n-1) = (4 * u(1:n-1, 1:n-1) - u(:n-2, 1:n-1) - u(2:, 1:n-1) - u(1:n-1, :n-2) - u(1:n-1, 2:)) / h**2
  end function

  recursive subroutine v_cycle(u, f, h)
    real(dp), intent(inout) :: u(0:, 0:)
    real(dp), intent(in) :: f(0:, 0:), h
    real(dp), allocatable :: r(:, :), e(:, :)
    integer :: n, m
    n = ubound(u, 1)
    m = n / 2
    call relax(u, f, h, 3)
    if (n <= 2) return
    allocate(r(0:n, 0:n), e(0:m, 0:m))
    r = f - laplacian(u, h)
    e = 0
    call v_cycle(e, 0.5_dp * r(::2, ::2), 2 * h)
    r(::2, ::2) = e
    r(1::2, ::2) = (e(:m-1, :) + e(1:, :)) / 2
    r(:, 1::2) = (r(:, :n-2:2) + r(:, 2::2)) / 2
    u = u + r
    call relax(u, f, h, 3)
  end subroutine

  subroutine conjugate_gradients(u, f, h, steps)
    real(dp), intent(inout) :: u(:, :)
    real(dp), intent(in) :: f(:, :), h
    integer, intent(in) :: steps
    real(dp), dimension(size(u, 1), size(u, 2)) :: r, p, q
    real(dp) :: alpha, old, new
    integer :: step
    r = f - laplacian(u, h)
    p = r
    old = sum(r * r)
    do step = 1, steps
      q = laplacian(p, h)
      alpha = old / sum(p * q)
      u = u + alpha * p
      r = r - alpha * q
      new = sum(r * r)
      p = r + new / old * p
      old = new
    end do
  end subroutine
end module

program heat
  use poisson
  implicit none
  integer, parameter :: n = 256
  real(dp), allocatable :: u(:, :), f(:, :)
  integer :: i, j, round
  allocate(u(0:n, 0:n), f(0:n, 0:n), source=0.0_dp)
  forall (i = 1:n-1, j = 1:n-1) f(i, j) = sin(0.05_dp * i) * j + mod(i * j, 7)
  do round = 1, 300
    call v_cycle(u, f, 1.0_dp / n)
  end do
  print '(2f14.5)', maxval(u), sum(abs(u)) / n
  do round = 1, 3
    u = 0
    call conjugate_gradients(u, f, 1.0_dp / n, 700)
  end do
  print '(2f14.3)', maxval(u), sum(abs(u)) / n
end program
