! Modules, derived types, descriptors, complex numbers, strings and internal procedures.
module shapes
  implicit none
  integer :: made = 0
  type, abstract :: shape
    character(:), allocatable :: name
  contains
    procedure(measure), deferred :: area
  end type
  abstract interface
    pure real(8) function measure(self)
      import
      class(shape), intent(in) :: self
    end function
  end interface
  type, extends(shape) :: circle
    real(8) :: radius
  contains
    procedure :: area => circle_area
    final :: forget
  end type
  type :: node
    integer :: value
    type(node), pointer :: next => null()
  end type
contains
  pure real(8) function circle_area(self)
    class(circle), intent(in) :: self
    circle_area = acos(-1d0) * self%radius**2
  end function
  subroutine forget(self)
    type(circle), intent(inout) :: self
    made = made + 1
  end subroutine
  real(8) function integrate(f, steps)
    interface
      real(8) function f(x)
        real(8), intent(in) :: x
      end function
    end interface
    integer, intent(in) :: steps
    integer :: i
    integrate = sum([(f((i - 0.5d0) / steps), i = 1, steps)]) / steps
  end function
  recursive function reversed(text) result(turned)
    character(*), intent(in) :: text
    character(len(text)) :: turned
    turned = text
    if (len(text) > 1) turned = reversed(text(2:)) // text(1:1)
  end function
  elemental integer function clamp(x, high)
    integer, intent(in) :: x
    integer, intent(in), optional :: high
    clamp = max(x, 0)
    if (present(high)) clamp = min(clamp, high)
  end function
  subroutine scale(a, factor)
    real, intent(inout) :: a(0:, :)
    real, value :: factor
    real :: row(size(a, 2))
    row = a(0, :)
    a = a * factor + spread(row, 1, size(a, 1))
  end subroutine
end module

subroutine legacy(n)
  integer :: n, counts(3)
  real :: bits
  common /tally/ counts
  equivalence (bits, k)
  save calls
  data calls /0./
  bits = 1.0
  go to (10, 20), n
10 counts(1) = counts(1) + k / 2**23
20 counts(2) = counts(2) + n
  calls = calls + 1
  counts(3) = calls
end subroutine

subroutine thirds()
  use ieee_arithmetic
  real, volatile :: one = 1, third
  type(ieee_round_type), parameter :: modes(4) = [ieee_up, ieee_down, ieee_to_zero, ieee_nearest]
  do i = 1, 4
    call ieee_set_rounding_mode(modes(i))
    third = one / 3
    print '(z8)', third
    third = -one
    third = third / 3
    print '(z8)', third
  end do
end subroutine

program main
  use shapes
  implicit none
  class(shape), allocatable :: item
  type(node), pointer :: head => null(), fresh
  real, allocatable, target :: grid(:, :)
  real, pointer :: view(:)
  complex :: small
  complex(8) :: z(3)
  integer :: i, j, counts(3)
  integer(1) :: tiny
  integer(16) :: wide
  real(8) :: power
  character(40) :: line
  common /tally/ counts

  item = circle('disc', 2d0)
  select type (item)
  type is (circle)
    print '(a, f9.4)', item%name, item%area()
  end select
  deallocate(item)
  do i = 1, 4
    allocate(fresh, source=node(i * i, head))
    head => fresh
  end do
  print *, head%next%value, made > 0, reversed('limpid'), clamp([-3, 4, 9], 5), clamp(7)

  allocate(grid(-1:4, 5))
  do concurrent (i = -1:4, j = 1:5)
    grid(i, j) = i * 3 - j
  end do
  call scale(grid(::2, 2:), 1.5)
  where (grid < 0) grid = -grid / 2
  view => grid(1, 5:1:-2)
  print '(*(f8.2))', view, sum(matmul(transpose(grid), grid)), maxval(grid), cshift(grid(0, :), 2), norm2(view)
  print *, maxloc(grid), count(grid > 3), lbound(grid), any(grid == 2), pack([(i, i = 1, 5)], grid(2, :) > 2)

  small = cmplx(head%value, -2)
  z = [small, conjg(small), (0., 1.)]
  print '(*(f11.4))', z(1) * z(2) / z(3), abs(z(1)), sqrt(small), exp(z(3)), z(1)**3, small**0.5, sum(z)
  power = head%value / 7d0
  print '(*(f11.4))', integrate(raised, 50), power**head%value, mod(power, 0.3d0), sign(power, -1d0), erf(power)
  print '(*(f11.4))', raised(3d0), atan2(power, 2d0), anint(power), fraction(power), spacing(1e6 * real(power)), hypot(power, 1d0)
  tiny = int(head%value, 1)
  wide = int(huge(0_8), 16) * (head%value + 5)
  print *, nint(power), floor(-power), modulo(-head%value, 5), ishftc(tiny, 5), popcnt(wide), leadz(tiny), wide / 7

  call thirds()
  counts = 0
  call legacy(1)
  call legacy(2)
  write (line, '(3i4, 1x, a)') counts, 'end'
  read (line, *) i, j
  select case (trim(adjustl(line(13:))))
  case ('a':'f')
    print *, i, j, index(line, 'end'), len_trim(line)
  end select
contains
  real(8) function raised(x)
    real(8), intent(in) :: x
    raised = x**power
  end function
end program
