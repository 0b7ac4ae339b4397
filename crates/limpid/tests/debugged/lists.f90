module lists
  implicit none
  type :: link
    integer :: value
    type(holder), pointer :: owner
    type(link), pointer :: next
  end type
  type :: holder
    type(link), pointer :: first
    real, allocatable :: weights(:)
  end type
  integer :: calls = 3
contains
  subroutine show(section, title)
    integer, intent(in) :: section(0:)
    character(*), intent(in) :: title
    print *, title, section(0) ! in a procedure
    print *, 'done' ! after the last use
  end subroutine
end module

program main
  use lists
  implicit none
  type(holder), target :: chain
  integer, allocatable, target :: grid(:, :)
  integer, pointer :: row(:)
  character(:), allocatable :: name
  complex :: z
  integer :: low, high, i
  common /limits/ low, high
  low = 1; high = 9; name = 'oak'; z = (1, 2)
  allocate(chain%first, chain%weights(2:3), grid(-1:0, 3))
  allocate(chain%first%next, source=link(20, chain, null()))
  chain%weights = [0.5, 1.5]
  grid = reshape([(i, i = 1, 6)], [2, 3])
  row => grid(0, :)
  call show(grid(-1, ::2), name) ! in the program
  print *, z, row, chain%first%next%value
end program
