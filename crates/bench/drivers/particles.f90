! Molecular dynamics with cell lists, on derived types with operators and type-bound procedures.
module vectors
  implicit none
  type :: vector
    real(8) :: x, y, z
  end type
  interface operator(+)
    module procedure plus
  end interface
  interface operator(*)
    module procedure times, dot
  end interface
contains
  elemental type(vector) function plus(a, b)
    type(vector), intent(in) :: a, b
    plus = vector(a%x + b%x, a%y + b%y, a%z + b%z)
  end function
  elemental type(vector) function times(factor, a)
    real(8), intent(in) :: factor
    type(vector), intent(in) :: a
    times = vector(factor * a%x, factor * a%y, factor * a%z)
  end function
  elemental real(8) function dot(a, b)
    type(vector), intent(in) :: a, b
    dot = a%x * b%x + a%y * b%y + a%z * b%z
  end function
end module

module dynamics
  use vectors
  implicit none
  integer, parameter :: cells = 6
  real(8), parameter :: reach = 2.5d0, side = cells * reach
  type :: system
    type(vector), allocatable :: place(:), speed(:), force(:)
    integer, allocatable :: next(:)
    integer :: first(0:cells-1, 0:cells-1, 0:cells-1)
    real(8) :: potential
  contains
    procedure :: bin, interact, advance
  end type
contains
  subroutine bin(self)
    class(system), intent(inout) :: self
    integer :: i, cell(3)
    self%first = 0
    do i = 1, size(self%place)
      associate (p => self%place(i))
        cell = modulo(floor([p%x, p%y, p%z] / reach), cells)
      end associate
      self%next(i) = self%first(cell(1), cell(2), cell(3))
      self%first(cell(1), cell(2), cell(3)) = i
    end do
  end subroutine

  subroutine interact(self, i, first, shift)
    class(system), intent(inout) :: self
    integer, intent(in) :: i, first
    type(vector), intent(in) :: shift
    type(vector) :: apart
    real(8) :: square, sixth
    integer :: j
    j = first
    do while (j > i)
      apart = self%place(i) + (-1d0) * self%place(j) + shift
      square = apart * apart
      if (square < reach**2) then
        sixth = 1 / square**3
        self%potential = self%potential + 4 * sixth * (sixth - 1)
        apart = (24 * sixth * (2 * sixth - 1) / square) * apart
        self%force(i) = self%force(i) + apart
        self%force(j) = self%force(j) + (-1d0) * apart
      end if
      j = self%next(j)
    end do
  end subroutine

  subroutine advance(self, dt)
    class(system), intent(inout) :: self
    real(8), intent(in) :: dt
    integer :: i, k, near(3), home(3), wrapped(3)
    real(8) :: shift(3)
    self%place = self%place + dt * self%speed
    self%place%x = modulo(self%place%x, side)
    self%place%y = modulo(self%place%y, side)
    self%place%z = modulo(self%place%z, side)
    call self%bin()
    self%force = vector(0, 0, 0)
    self%potential = 0
    do i = 1, size(self%place)
      home = min(int([self%place(i)%x, self%place(i)%y, self%place(i)%z] / reach), cells - 1)
      do k = 0, 26
        near = home + [mod(k, 3), mod(k / 3, 3), k / 9] - 1
        wrapped = modulo(near, cells)
        shift = (wrapped - near) * reach
        call self%interact(i, self%first(wrapped(1), wrapped(2), wrapped(3)), vector(shift(1), shift(2), shift(3)))
      end do
    end do
    self%speed = self%speed + dt * self%force
  end subroutine
end module

program particles
  use dynamics
  implicit none
  integer, parameter :: row = 14, n = row**3
  type(system) :: gas
  integer :: i
  allocate(gas%force(n), gas%next(n))
  gas%place = [((side / row) * vector(mod(i, row) + 0.5d0, mod(i / row, row) + 0.5d0, i / row**2 + 0.5d0), i = 0, n - 1)]
  gas%speed = [(vector(sin(1d0 * i), cos(3d0 * i), sin(7d0 * i)), i = 1, n)]
  do i = 1, 100
    call gas%advance(0.002d0)
    if (mod(i, 25) == 0) print '(2f12.4)', gas%potential / n, sum(gas%speed * gas%speed) / (2 * n)
  end do
end program
