! call solve(int n, dominant double[n*n], double[n*n]) with n = 600
! Solves u * x = b for many right-hand sides, in place.
subroutine solve(n, u, b) bind(c)
  integer, value :: n
  real(8) :: u(n, n), b(n, n), s
  integer :: i, j, k
  do j = 1, n
    do i = n, 1, -1
      s = b(i, j)
      do k = n, i + 1, -1
        s = s - u(i, k) * b(k, j)
      end do
      b(i, j) = s / u(i, i)
    end do
  end do
end subroutine
