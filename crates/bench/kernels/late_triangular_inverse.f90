! call invert(int n, dominant double[n*n], double[n*n]) with n = 700
subroutine invert(n, l, x) bind(c)
  integer, value :: n
  real(8) :: l(n, n), x(n, n), s
  integer :: i, j, k
  do j = 1, n
    x(j, j) = 1 / l(j, j)
    do i = j + 1, n
      s = 0
      do k = j, i - 1
        s = s + l(i, k) * x(k, j)
      end do
      x(i, j) = -s / l(i, i)
    end do
  end do
end subroutine
