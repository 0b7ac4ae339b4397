! call product(int n, double[n*n], double[n*n], double[n*n]) with n = 600
module products
contains
  subroutine accumulate(a, b, c)
    real(8), intent(in) :: a(:, :), b(:, :)
    real(8), intent(inout) :: c(:, :)
    integer :: i, j, k
    do j = 1, size(c, 2)
      do i = 1, size(c, 1)
        do k = 1, size(a, 2)
          c(i, j) = c(i, j) + a(i, k) * b(k, j)
        end do
      end do
    end do
  end subroutine
end module

subroutine product(n, a, b, c) bind(c)
  use products
  integer, value :: n
  real(8) :: a(n, n), b(n, n), c(n, n)
  call accumulate(a, b, c)
end subroutine
