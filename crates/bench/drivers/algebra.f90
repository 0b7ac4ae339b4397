! Dense linear algebra in the style of FORTRAN 77, a complex Fourier transform, and a sparse product.
subroutine axpy(n, a, x, y)
  integer n, i
  double precision a, x(*), y(*)
  do i = 1, n
    y(i) = y(i) + a * x(i)
  end do
end

subroutine factor(a, lda, n, pivots)
  integer lda, n, pivots(n), j, k, p
  double precision a(lda, n), t
  do k = 1, n
    p = k
    do j = k + 1, n
      if (abs(a(j, k)) > abs(a(p, k))) p = j
    end do
    pivots(k) = p
    do j = 1, n
      t = a(p, j)
      a(p, j) = a(k, j)
      a(k, j) = t
    end do
    a(k+1:n, k) = a(k+1:n, k) / a(k, k)
    do j = k + 1, n
      call axpy(n - k, -a(k, j), a(k + 1, k), a(k + 1, j))
    end do
  end do
end

subroutine fourier(z, n, direction)
  integer n, direction, i, j, k, span
  complex(8) z(0:n-1), w, turn, t
  j = 0
  do i = 0, n - 2
    if (i < j) then
      t = z(i)
      z(i) = z(j)
      z(j) = t
    end if
    k = n / 2
    do while (iand(j, k) /= 0)
      j = ieor(j, k)
      k = ishft(k, -1)
    end do
    j = ior(j, k)
  end do
  span = 1
  do while (span < n)
    turn = exp(cmplx(0, direction * acos(-1d0) / span, 8))
    do k = 0, n - 1, 2 * span
      w = 1
      do i = k, k + span - 1
        t = w * z(i + span)
        z(i + span) = z(i) - t
        z(i) = z(i) + t
        w = w * turn
      end do
    end do
    span = 2 * span
  end do
end

subroutine sparse_product(n, starts, columns, values, x, y)
  integer n, starts(n + 1), columns(*), i, k
  real values(*), x(n), y(n)
  do i = 1, n
    y(i) = 0
    do k = starts(i), starts(i + 1) - 1
      y(i) = y(i) + values(k) * x(columns(k))
    end do
  end do
end

program algebra
  implicit none
  integer, parameter :: n = 400, length = 2**13, rows = 20000
  double precision, save :: a(n + 1, n)
  complex(8), save :: z(length)
  integer, save :: pivots(n), starts(rows + 1), columns(9 * rows)
  real, save :: values(9 * rows), x(rows), y(rows)
  integer :: i, j, round
  do round = 1, 40
    forall (i = 1:n, j = 1:n) a(i, j) = mod(i * i * 31 + j * j * j + i * j * round, 1009) / 1009d0
    call factor(a, n + 1, n, pivots)
  end do
  print '(f12.4)', sum([(log(abs(a(i, i))), i = 1, n)])
  z = [(cmplx(mod(i, 13), mod(i, 5), 8), i = 1, length)]
  do round = 1, 800
    call fourier(z, length, 1)
    call fourier(z, length, -1)
    z = z / length
  end do
  print '(2f12.4)', z(100)
  starts = [(1 + 9 * i - mod(i, 4), i = 0, rows)]
  columns = [(1 + mod(i * 7919, rows), i = 1, size(columns))]
  values = [(1 + mod(i, 3), i = 1, size(values))]
  x = 1
  do round = 1, 1500
    call sparse_product(rows, starts, columns, values, x, y)
    x = y / maxval(y)
  end do
  print '(f12.2)', sum(real(x, 8)) / 100
end program
